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


def environment():
    """Chromium has a Vulkan of its own, and crashes with the one that emulates GPUs for Ingot."""
    return {k: v for k, v in os.environ.items() if not k.startswith(("VK_", "LD_"))} | NO_BUS


def launch(playwright, webgpu=False):
    return playwright.chromium.launch(
        executable_path=shutil.which("chromium"),
        args=OFFLINE + WEBGPU * webgpu,
        env=environment(),
    )
