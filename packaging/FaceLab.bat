@echo off
rem Double-click to start FaceLab, or drop scans or a project on this file. The first start installs its packages.
setlocal
set "PYTHON=python"
where py >nul 2>nul && set "PYTHON=py -3"
%PYTHON% -c "" >nul 2>nul
if errorlevel 1 (
    echo FaceLab needs Python 3.11 or newer. Install it from python.org, then double-click this file again.
    pause
    exit /b 1
)
%PYTHON% "%~dp0bootstrap.py" run %*
if errorlevel 1 pause
