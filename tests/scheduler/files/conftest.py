import pytest


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Writes text or bytes to a file with the given name, and returns its path."""
    directory = tmp_path_factory.mktemp("files")

    def save(content, name):
        path = directory / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save
