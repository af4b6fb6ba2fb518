import pytest


@pytest.fixture(scope="package")
def editor(tmp_path_factory):
    from tests.lsp.editor import Editor

    editor = Editor(tmp_path_factory.mktemp("workspace"))
    yield editor
    editor.quit()


@pytest.fixture(autouse=True)
def closing_files(editor):
    yield
    while editor.files:
        editor.files.pop().close()
