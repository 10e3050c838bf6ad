"""The one OpenGL context that all views are rendered in. It has no place on the screen."""

import atexit
import ctypes
from functools import cache

import vtkmodules.vtkRenderingOpenGL2 as opengl
from PySide6.QtGui import QOffscreenSurface, QOpenGLContext, QSurfaceFormat

from facelab.core.errors import FaceLabError

_LOADER = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)


@cache
def render_window() -> opengl.vtkGenericOpenGLRenderWindow:
    """VTK's window onto a context of Qt's, which knows each platform's way to one. For the GUI thread only."""
    wanted = QSurfaceFormat()
    wanted.setRenderableType(QSurfaceFormat.RenderableType.OpenGL)  # on Wayland the default may be OpenGL ES
    wanted.setProfile(QSurfaceFormat.OpenGLContextProfile.CoreProfile)
    wanted.setVersion(3, 2)
    context, surface = QOpenGLContext(), QOffscreenSurface()
    context.setFormat(wanted)
    if context.create():
        surface.setFormat(context.format())
        surface.create()
    if not (surface.isValid() and context.format().version() >= (3, 2) and context.makeCurrent(surface)):
        raise FaceLabError("The 3D view needs OpenGL 3.2. Update the graphics driver, or install Mesa.")

    window = opengl.vtkGenericOpenGLRenderWindow()
    window.AddObserver("WindowMakeCurrentEvent", lambda *_: context.makeCurrent(surface))
    window.AddObserver("WindowIsCurrentEvent", lambda *_: window.SetIsCurrent(context.currentContext() is context))
    loader = _LOADER(context.getProcAddress)
    if hasattr(window, "SetOpenGLSymbolLoader2"):  # VTK 9.5 can only look for the driver's functions by itself
        window.SetOpenGLSymbolLoader2(ctypes.cast(loader, ctypes.c_void_p).value or 0, 0)
    window.SetMultiSamples(0)
    window.SetFrameBlitModeToNoBlit()
    window.SetForceMaximumHardwareLineWidth(1)  # a core profile has no wide lines, so VTK must draw its own
    window.SetOwnContext(False)
    window.OpenGLInitContext()
    window.OpenGLInit()

    def close(_kept: object = loader) -> None:
        """While the context still lives: Qt deletes it at exit, before Python lets go of the window."""
        window.Finalize()
        window.SetReadyForRendering(False)
        window.RemoveAllObservers()
        window.SetIsCurrent(False)

    atexit.register(close)
    return window
