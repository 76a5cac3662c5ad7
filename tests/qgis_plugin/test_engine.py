"""How the plugin finds, starts, hears and stops the command."""

import psutil


def test_a_missing_engine_points_to_set_up(qgis, samples):
    (qgis.folder / "bin" / "geocap").unlink()
    done = qgis.process("geocap:run", INPUT=samples / "scene.tif", OUTPUT="out.gpkg")
    assert done.returncode != 0
    assert "geocap:setup" in done.stdout
    assert "Traceback" not in done.stdout


def test_the_setting_comes_before_the_path(qgis, recorder, samples):
    def session(q, scene):
        from geocap_qgis import settings

        settings.write(settings.COMMAND, "/nowhere/geocap")
        wrong = q.failure("run", INPUT=[scene], OUTPUT="out.gpkg")
        settings.write(settings.COMMAND, '"/bin/false"')
        return wrong, q.failure("run", INPUT=[scene], OUTPUT="out.gpkg")

    wrong, silent = qgis.call(session, samples / "scene.tif")
    assert "/nowhere/geocap" in wrong
    assert "status 1" in silent


def test_the_child_gets_the_proxy_of_qgis_and_none_of_its_libraries(qgis, recorder, samples):
    def session(q, scene):
        proxy = {
            "proxyEnabled": True,
            "proxyType": "HttpProxy",
            "proxyHost": "127.0.0.1",
            "proxyPort": "3128",
            "proxyUser": "corp\\ann",
            "proxyPassword": "p@ss/word",
            "noProxyUrls": ["https://maps.example.org/wms"],
        }
        for name, value in proxy.items():
            q.core.QgsSettings().setValue(f"proxy/{name}", value)
        q.core.QgsNetworkAccessManager.instance().setupDefaultProxyAndCache()
        log = q.Log()
        q.run("run", log, INPUT=[scene], OUTPUT="out.gpkg")
        return log.lines

    log = qgis.call(session, samples / "scene.tif")
    environment = recorder()[0]["environment"]
    assert not {"PYTHONPATH", "PROJ_LIB", "GDAL_DATA", "QGIS_PREFIX_PATH"} & environment.keys()
    assert environment["https_proxy"] == "http://corp%5Cann:p%40ss%2Fword@127.0.0.1:3128"
    assert "maps.example.org" in environment["no_proxy"].split(",")
    assert "p%40ss" not in str(log)


def test_cancel_kills_the_whole_tree_and_the_next_run_finds_the_saved_work(qgis, samples):
    qgis.engine(
        """
        import json, os, signal, subprocess, sys, time
        out = next(word[6:] for word in sys.argv if word.startswith("--out="))
        if os.path.exists(out + ".saved"):
            sys.exit(print("resumed", file=open(out, "w")))
        open(out + ".saved", "w")
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        worker = subprocess.Popen(["sleep", "500"])
        print(os.getpid(), worker.pid, file=open("pids", "w"), flush=True)
        print("a library's chatter", file=sys.stderr)
        event = {"event": "progress", "stage": "Tiles", "done": 1, "total": 4}
        print(json.dumps(event), file=sys.stderr)
        time.sleep(500)
        """
    )

    def session(q, scene):
        from pathlib import Path

        from qgis.PyQt.QtCore import QTimer

        log = q.Log()
        # A timer fires only if QGIS goes on handling events.
        log.progressChanged.connect(lambda _: QTimer.singleShot(0, log.cancel))
        message = q.failure("run", log, INPUT=[scene], OUTPUT="TEMPORARY_OUTPUT")
        again = q.run("run", INPUT=[scene], OUTPUT="TEMPORARY_OUTPUT")
        return log.progress(), message, Path(again["OUTPUT"]).read_text()

    percent, message, second_run = qgis.call(session, samples / "scene.tif")
    assert percent == 25
    assert "Cancelled" in message
    assert second_run == "resumed\n"
    alive = {
        each.pid for each in psutil.process_iter(["status"]) if each.info["status"] != "zombie"
    }
    assert not alive & set(map(int, (qgis.folder / "pids").read_text().split()))


def test_a_partly_failed_run_gives_its_result_and_a_warning(qgis, samples):
    qgis.engine("raise SystemExit(3)")
    done = qgis.process("geocap:run", INPUT=samples / "scene.tif", OUTPUT="out.gpkg")
    assert done.returncode == 0
    assert "Some of the imagery failed" in done.stdout


def test_every_option_is_one_that_the_command_has(qgis):
    from geocap.cli import main

    def session(q):
        from geocap_qgis.algorithms.options import flag_of
        from geocap_qgis.plugin import ALGORITHMS

        return {each.command: [flag_of(one.name) for one in each.options] for each in ALGORITHMS}

    offered = qgis.call(session)
    assert offered.keys() == {"run", "caption", "explain", "cover", "setup"}
    for name in offered.keys() - {"setup"}:
        known = {flag for each in main.get_command(None, name).params for flag in each.opts}
        assert set(offered[name]) <= known
