"""`serve` follows its folders, or says that it does not."""

import os
import subprocess
import sys

import pytest

from helpers import INTARSIA, Served, cli, eventually, http, missing, need, save_scenes


def count(server):
    return http(f"{server.url}/api/v1/status").json["images"]


def wrapper(tmp_path, prefix):
    """A program that runs `intarsia` after a shell prefix."""
    if os.geteuid() or sys.platform != "linux":
        missing("it needs root on Linux")
    (path := tmp_path / "wrapped").write_text(f'#!/bin/sh\n{prefix} {INTARSIA} "$@"\n')
    path.chmod(0o755)
    return str(path)


def test_serve_goes_on_following_its_folders_and_names_the_others(tmp_path):
    photos, once = save_scenes(tmp_path / "photos", 1), save_scenes(tmp_path / "once", 1, 10)
    with Served("serve", photos) as server:
        server.indexed()
    cli("index", once)
    save_scenes(once, 1, 11)
    with Served("serve") as server:
        save_scenes(photos, 1, 1) and server.indexed()
        eventually(lambda: count(server) == 3)
        assert f"Following, as before: {photos}\nNot following: {once};" in server.log
    with Served("serve", "--unfollow", photos) as server:
        assert server.indexed() and "Following" not in server.log


@pytest.mark.slow
def test_an_unreadable_folder_stops_no_part_of_the_watch(tmp_path):
    photos = save_scenes(tmp_path / "photos", 1)
    names = [f"album {number}" for number in range(8)]
    for name in (*names[:4], "lost+found", *names[4:]):
        (photos / name).mkdir()
    (photos / "lost+found").chmod(0)
    # Root without its power to read everything.
    program = wrapper(
        tmp_path, f"exec {need('setpriv')} --bounding-set=-dac_override,-dac_read_search"
    )
    with Served("serve", photos, program=program) as server:
        server.indexed()
        for seed, name in enumerate([*names, "new/deep", "new/deep"], start=1):
            save_scenes(photos / name, 1, seed)
            eventually(lambda seed=seed: count(server) == 1 + seed, 8)
        assert "Cannot watch" not in server.log


@pytest.mark.slow
@pytest.mark.parametrize("at_first", [30, 0])
def test_running_out_of_watches_is_said_and_made_up_for(tmp_path, at_first):
    photos = save_scenes(tmp_path / "photos", 1)
    for number in range(at_first):
        (photos / str(number)).mkdir()
    # A user namespace of its own has a limit of its own.
    limited = """sh -c 'echo 10 >/proc/sys/user/max_inotify_watches && exec "$0" "$@"'"""
    program = wrapper(tmp_path, f"exec {need('unshare')} --user --map-root-user {limited}")
    if subprocess.run([program, "--version"], capture_output=True).returncode:
        missing("user namespaces are turned off")
    with Served("serve", photos, program=program) as server:
        server.indexed()
        for number in range(at_first, 30):
            (photos / str(number)).mkdir()
        eventually(lambda: "Cannot watch" in server.log)
        save_scenes(photos / "29", 1, 1)
        eventually(lambda: count(server) == 2)
