"""Stands in for Nova's service token in cinder-api, without which no volume can be detached."""


def filter_factory(defaults):
    return lambda application: (
        lambda environ, start: application(environ | {"HTTP_X_SERVICE_ROLES": "service"}, start)
    )
