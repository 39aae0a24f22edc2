"""Stands in for Keystone's middleware in nova-api: a token is the name of its project.

Anything after a colon is ignored. Only the project ``admin`` has the admin role.
"""


def filter_factory(defaults):
    def wrap(application):
        def identified(environ, start_response):
            project = environ.get("HTTP_X_AUTH_TOKEN", "nobody").partition(":")[0]
            roles = "admin,manager,member,reader" if project == "admin" else "member,reader"
            environ.update(HTTP_X_USER_ID=project, HTTP_X_PROJECT_ID=project, HTTP_X_ROLES=roles)
            return application(environ, start_response)

        return identified

    return wrap
