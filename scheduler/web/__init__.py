"""``billet-web``: read-only pages and a JSON API, on the client alone. See docs/web.md.

A request passes ``access`` and reaches ``app``, which finds its ``Route`` in ``views``. The route's
function reads its ``Sources`` and returns one document. The API sends that as JSON and the page
renders it with the route's template, so the two cannot differ. ``openapi`` describes the same
routes, from their parameters and the documents' types.
"""
