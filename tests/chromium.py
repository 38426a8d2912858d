"""How the tests start Debian's Chromium."""

import os
import shutil

# The browser has nothing to ask of any other host, or of the desktop.
OFFLINE = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-background-networking",
]
NO_BUS = {"DBUS_SESSION_BUS_ADDRESS": "disabled:", "DBUS_SYSTEM_BUS_ADDRESS": "disabled:"}
WEBGPU = ["--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader", "--disable-gpu-watchdog"]


def launch(playwright, webgpu=False):
    return playwright.chromium.launch(
        executable_path=shutil.which("chromium"),
        args=OFFLINE + WEBGPU * webgpu,
        env=os.environ | NO_BUS,
    )
