"""A run as one web page that loads no other file. The service draws the same page, live."""

from torchmatrix.model.results import Run
from torchmatrix.report.document import LogPath
from torchmatrix.report.page.data import page_document
from torchmatrix.report.page.shell import REPORT_PARTS, assemble

__all__ = ["REPORT_PARTS", "assemble", "page_document", "render"]


def render(run: Run, log_path: LogPath, as_text: str) -> str:
    """Return a run as a web page. `as_text` is shown in browsers that have scripts off."""
    document = page_document(run, log_path)
    title = f"{document['title']}: {document['verdict']['words']}"
    return assemble(title, REPORT_PARTS, document=document, fallback=as_text)
