"""The environment of a child process: none of QGIS's libraries, but its proxy and certificates."""

from __future__ import annotations

import os
from pathlib import Path
from urllib.parse import quote

from qgis.core import QgsApplication, QgsNetworkAccessManager, QgsProcessingUtils, QgsSettings
from qgis.PyQt.QtCore import QUrl
from qgis.PyQt.QtNetwork import QNetworkProxy, QNetworkProxyFactory, QNetworkProxyQuery

from .. import settings

# These would make the engine load QGIS's Python, GDAL or PROJ, whose versions are not its own.
_QGIS_OWN = (
    "PYTHON", "GDAL_", "OGR_", "CPL_", "PROJ_", "GEOTIFF_", "QGIS_", "QT_", "DYLD_",
    "LD_LIBRARY_PATH", "VIRTUAL_ENV", "__PYVENV_LAUNCHER__",
)  # fmt: skip
# pip, the model hub's client and GDAL each read a different one.
_CERTIFICATE_VARIABLES = ("PIP_CERT", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
# A system's proxy script answers for one address at a time, and children take one proxy for all.
_ANY_OUTSIDE_ADDRESS = "https://huggingface.co"


def child_environment() -> dict[str, str]:
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(_QGIS_OWN)
    }
    environment.update(PYTHONUTF8="1", PYTHONUNBUFFERED="1", **_proxy(), **_certificates())
    if backbone := settings.read(settings.BACKBONE):
        environment["GEOCAP_BACKBONE"] = backbone
    return environment


def _proxy() -> dict[str, str]:
    if not QgsSettings().value("proxy/proxyEnabled", False, type=bool):
        return {}
    manager = QgsNetworkAccessManager.instance()
    proxy = manager.fallbackProxy()
    if manager.useSystemProxy():
        query = QNetworkProxyQuery(QUrl(_ANY_OUTSIDE_ADDRESS))
        proxy = QNetworkProxyFactory.systemProxyForQuery(query)[0]
    if not proxy.hostName():
        return {}
    scheme = "socks5h" if proxy.type() == QNetworkProxy.ProxyType.Socks5Proxy else "http"
    login = f"{quote(proxy.user(), '')}:{quote(proxy.password(), '')}@" if proxy.user() else ""
    address = f"{scheme}://{login}{proxy.hostName()}:{proxy.port()}"
    direct = [QUrl.fromUserInput(url).host() for url in manager.noProxyList()]
    direct.append(os.environ.get("no_proxy", os.environ.get("NO_PROXY", "")))
    variables = {
        "HTTP_PROXY": address,
        "HTTPS_PROXY": address,
        "NO_PROXY": ",".join(filter(None, direct)),
    }
    if os.name != "nt":  # where case counts, curl reads only the lower
        variables.update({name.lower(): value for name, value in variables.items()})
    return variables


def _certificates() -> dict[str, str]:
    """One file of the authorities that the system, QGIS and the user's variables trust."""
    manager = QgsApplication.authManager()
    authorities = manager.trustedCaCertsCache() or manager.systemRootCAs()
    parts = [bytes(authority.toPem()) for authority in authorities]
    named = {Path(os.environ.get(name, "")) for name in _CERTIFICATE_VARIABLES}
    parts += [path.read_bytes() for path in named if path.is_file()]
    if not parts:
        return {}
    bundle = Path(QgsProcessingUtils.generateTempFilename("authorities.pem"))
    bundle.write_bytes(b"\n".join(parts))
    return dict.fromkeys(_CERTIFICATE_VARIABLES, str(bundle))
