"""Jobs that write the whole project file anew, and so need it to themselves."""

from collections.abc import Callable

from PySide6.QtCore import QEventLoop, Qt, QTimer
from PySide6.QtWidgets import QProgressDialog, QWidget

from facelab.core.progress import Progress
from facelab.gui.document import Document


def run_alone(document: Document, parent: QWidget, title: str, work: Callable[[Progress], object]) -> None:
    """Cancels the running jobs, then runs `work` behind a progress dialog. Cancelling it leaves the file as it was."""
    for job in document.tasks.titled:
        job.cancel()
    document.tasks.wait()
    dialog = QProgressDialog(title, "Cancel", 0, 0, parent, autoClose=False, autoReset=False)
    dialog.setWindowTitle("FaceLab")
    dialog.setWindowModality(Qt.WindowModality.WindowModal)
    loop = QEventLoop()
    task = document.tasks.run(work, ended=loop.quit)
    dialog.canceled.connect(task.cancel)

    def show_progress() -> None:
        dialog.setMaximum(task.status[2])
        dialog.setValue(task.status[1])

    timer = QTimer(dialog, interval=100)
    timer.timeout.connect(show_progress)
    timer.start()
    dialog.show()
    loop.exec()
    timer.stop()
    dialog.hide()
    dialog.deleteLater()
