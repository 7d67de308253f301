import nbformat
from nbclient import NotebookClient
from support.cli import ROOT


def test_the_example_notebook_runs_and_shows_tables_and_a_figure(store, optimised):
    notebook = nbformat.read(ROOT / "examples/compare.ipynb", as_version=4)
    NotebookClient(notebook, timeout=300, kernel_name="python3").execute()
    shown = [
        output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])
    ]
    assert any("image/png" in each for each in shown)
    assert any("interval" in each.get("text/html", "") for each in shown)
