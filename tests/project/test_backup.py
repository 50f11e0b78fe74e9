"""The commands of docs/backup.md, on a server that is lost some time after its backup."""

import re
import shutil

import pytest

from audits import INVALID, MISSING
from harness import PROJECT, run
from teams import MAIN, UNACCOUNTED

pytestmark = pytest.mark.slow
BACK_UP, RESTORE, ACCEPT = re.findall(r"```sh\n(.*?)```", (PROJECT / "docs/backup.md").read_text(), re.DOTALL)


@pytest.fixture
def older(audit, team, tmp_path):
    """A clone from after the backup, in which a task landed and its plan went on. Then the server is lost."""
    audit.by_hand()
    run("sh", "-ec", BACK_UP, env={"SERVER": audit.server.path, "BACKUP": tmp_path / "backup"})
    audit.task()
    team.plan.start("T-web")
    team.shop.cli("publish")
    clone = audit.clone()
    shutil.rmtree(audit.server.path)
    return clone


def test_a_restore_from_the_backup_and_a_clone_loses_nothing(audit, team, shop, older, tmp_path):
    records = older.text("for-each-ref", "--format=%(objectname)", "refs/delegation-audit")
    run("sh", "-ec", RESTORE, env={"SERVER": audit.server.path, "BACKUP": tmp_path / "backup", "CLONE": older.path})
    assert audit.server.text("for-each-ref", "--format=%(objectname)", "refs/delegation-audit") == records

    audit.by_hand()
    older("fetch", "-q")
    report = audit.verify("--strict", clone=older)
    assert (report["counts"]["landings"], report["notes"]) == (3, [])
    shop.commit("src/api/cards.py", verify=False)
    assert "already landed" in shop.refused(UNACCOUNTED, MAIN)


def test_an_older_clone_shows_what_the_server_lost_and_has_a_way_on(audit, older, tmp_path):
    shutil.copytree(tmp_path / "backup", audit.server.path)
    (warning,) = audit.verify("--strict", clone=older, expect=1)["findings"]  # it still has the history that was lost
    assert warning["severity"] == "warning" and "backup" in warning["message"]
    older("fetch", "-q")
    report = audit.verify(clone=older, expect=1)
    assert [finding["rule"] for finding in report["findings"] if finding["severity"] == "error"] == [INVALID]
    run("sh", "-ec", ACCEPT, cwd=older.path)
    audit.verify("--strict", clone=older)


def test_work_that_went_on_from_the_backup_is_not_blamed(audit, team, shop, older, tmp_path):
    shutil.copytree(tmp_path / "backup", audit.server.path)
    assert f"published refs/delegation-audit/plans/{team.plan.name}" in shop.cli("publish").out
    shop("fetch", "-q")
    team.afresh()
    team.work("LIMIT = 7")
    team.land()
    older("fetch", "-q")
    for command in ("fetch", "verify"):
        said = older.cli(command, expect=2).out
        assert "fetch --accept-rewritten" in said and MISSING not in said

    kept = older.text("for-each-ref", "--format=%(objectname)", "refs/delegation-audit/remotes/origin/landings")
    run("sh", "-ec", ACCEPT, cwd=older.path)
    assert not audit.verify("--strict", clone=older)["notes"]
    assert kept in older.text("for-each-ref", "refs/delegation-audit/set-aside")
