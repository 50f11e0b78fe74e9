"""Contract, in the files: the manifest and the revisions are whole, valid and chained."""

from typing import Any, NamedTuple

from delegation_audit.errors import Moved
from delegation_audit.journal.model.finding import WARNING, FaultKey, Finding, Rule, at_file, finding, former_content
from delegation_audit.journal.model.replay import Chain, Replay
from delegation_audit.journal.records import contract, documents, journal, layout, limits, schemas
from delegation_audit.journal.records.digests import sha256
from delegation_audit.journal.records.documents import Json, clip
from delegation_audit.journal.records.files import FILE, FOLDER, KIND_CODES, Entry, Place, join, lookup, read
from delegation_audit.journal.records.generations import GENERATIONS, NEWEST, OLDEST, version_of
from delegation_audit.journal.rules.records import LIMIT_EXCEEDED, RECORDS_MISSING, UNSUPPORTED_GENERATION, upgrade_hint

CONTRACT_INVALID = Rule(
    "contract-invalid",
    "A contract or manifest breaks its schema, or the contract's ids and prerequisites do not fit together.",
    "The writer refuses such a contract, so no event can have been written under it.",
    "Two tasks that need each other.",
    "do again what it lists",
    repairable=True,
)
CONTRACT_TAMPERED = Rule(
    "contract-tampered",
    "A contract's id, the chain of revisions or the manifest does not hold.",
    "Every grant and surface is read from the contract, so an edit in place changes what was allowed.",
    "parallel_safe added to contract.json by hand.",
    "have any change made through `ledger.py amend`",
    repairable=True,
)


def load_chain(place: Place) -> tuple[Chain | None, list[Finding]]:
    """Reads and checks a plan's manifest and contracts.

    The chain is None for a plan that is older than journals, or a folder with no records.
    """
    loader = _ChainLoader(place)
    return loader.load(), loader.findings


def read_json(place: Place, name: str) -> Any:
    """A JSON file of the plan, or None if it cannot be had. Whatever is wrong with it is reported elsewhere."""
    entry = lookup(place.files, join(place.folder, name))
    try:
        return documents.parse(read(place.files, entry)) if entry and entry.kind == FILE else None
    except ValueError:
        return None


def revision_documents(replay: Replay) -> list[Json]:
    """The whole document of each revision, read again. Raises Moved if one no longer has its id."""
    revisions = []
    for revision in replay.chain.final:
        name = f"{layout.REVISIONS}/contract.r{revision.revision}.json" if revision.revision > 1 else layout.CONTRACT
        document = read_json(replay.place, name)
        if not isinstance(document, dict) or contract.compute_id(document) != revision.id:
            raise Moved
        revisions.append(document)
    return revisions


class _ChainLoader:
    """Reads a plan's manifest and revisions into a `Chain`, and collects their faults."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self.listing = place.listing()
        self.findings: list[Finding] = []
        self.fault: str | None = None

    def report(self, rule: Rule, name: str, message: str, code: str, *values: object) -> None:
        """Reports a fault of the file `name`. The code and the values are those of its `FaultKey`."""
        key = FaultKey(code, name, *values)
        self._add(rule, name, message, key.content, key.former)

    def report_invalid(self, name: str, message: str, digest: str, former: str, hint: str | None = None) -> None:
        """Reports a file that is no valid document. Its digest marks the fault."""
        self._add(CONTRACT_INVALID, name, message, f"{name} {digest}", former, hint)

    def _add(
        self, rule: Rule, name: str, message: str, content: str, former: str | None, hint: str | None = None
    ) -> None:
        """Adds a finding that halts the replay. The first fault explains any other in the chain."""
        at = at_file(f"{self.place.label}/{name}", content)
        self.findings.append(
            finding(rule, self.place.name, at, message, hint=hint, cause=self.fault, halts=True, former=former)
        )
        self.fault = self.fault or self.findings[-1].fingerprint

    def report_not_a_file(self, name: str, kind: str) -> None:
        self.report(RECORDS_MISSING, name, f"{name} is a {kind}, not a file", "not-file", KIND_CODES[kind])

    def load(self) -> Chain | None:
        manifest = self.document(layout.MANIFEST, self.listing.get(layout.MANIFEST))
        others = [name for name in self.listing if layout.is_core(name) and name != layout.MANIFEST]
        old = manifest is not None and version_of(manifest) < OLDEST
        if not others and not self.findings and (old or manifest is None) and not self.has_new_snapshot():
            return None
        first = self.document(layout.CONTRACT, self.listing.get(layout.CONTRACT))
        for name, document in ((layout.CONTRACT, first), (layout.MANIFEST, manifest)):
            if (generation := version_of(document)) > NEWEST:
                message = f"{name} is v{generation}; the newest known is v{NEWEST}"
                self.report(UNSUPPORTED_GENERATION, name, message, "generation", generation)
                return Chain({}, [], generation, fault=self.fault)
        self.check_presence()
        if old and (version := version_of(manifest)):
            message = f"the manifest says v{version}, but the plan has records that only v{OLDEST} began"
            self.report(CONTRACT_TAMPERED, layout.MANIFEST, message, "old-manifest", version)
            manifest = None
        elif manifest is not None and (problem := schemas.problem("manifest", manifest)):
            digest = sha256([documents.canonical(manifest)])
            message, hint = f"the manifest breaks its schema: {problem}", upgrade_hint("manifest", manifest)
            former = former_content("manifest-schema", layout.MANIFEST, problem)
            self.report_invalid(layout.MANIFEST, message, digest, former, hint)
            manifest = None
        if first is None or not self.is_usable(layout.CONTRACT, first):
            return Chain({}, [], fault=self.fault)
        self.check_first(first, manifest)
        final, pending = self.revisions(first)
        by_id = {revision.id: revision for revision in [*pending, *final]}
        return Chain(by_id, final, final[0].generation, first["plan"], self.fault)

    def has_new_snapshot(self) -> bool:
        """Whether state.json has fields that only a plan with a journal has."""
        snapshot = read_json(self.place, layout.SNAPSHOT)
        return isinstance(snapshot, dict) and "positions" in snapshot and "contract_id" in snapshot

    def document(self, name: str, entry: Entry | None) -> Json | None:
        """The JSON object in a file, or None. A file that is there and holds none is reported."""
        if entry is None:
            return None
        if entry.kind != FILE:
            self.report_not_a_file(name, entry.kind)
            return None
        data = b""
        try:
            data = read(self.place.files, entry)
            document = documents.parse(data)
            if isinstance(document, dict):
                return document
            raise ValueError("it is not an object")
        except limits.LimitExceeded as error:
            self.report(LIMIT_EXCEEDED, name, f"{name} {error}", f"document-{error.code}")
        except ValueError as error:
            digest = sha256([data.replace(b"\r", b"")])
            former = former_content("not-json", name, _reason(error), digest)
            self.report_invalid(name, f"{name} is not JSON in UTF-8: {_reason(error)}", digest, former)
        return None

    def check_presence(self) -> None:
        """Reports a manifest, a contract or a journal that is missing, and a journal that is no file or was emptied."""
        for name, _ in layout.journal_files(self.listing):
            if self.listing[name].kind != FILE:
                self.report_not_a_file(name, self.listing[name].kind)
        missing = [name for name in (layout.CONTRACT, layout.MANIFEST, layout.JOURNAL) if name not in self.listing]
        gated = bool(self.place.listing(layout.GATES))
        if not missing:
            if gated and not journal.size(self.place):
                message = "the journal is empty, but gates have been run"
                self.report(RECORDS_MISSING, layout.JOURNAL, message, "empty-journal")
            return
        message = f"the plan has no {' and no '.join(missing)}"
        if gated or journal.size(self.place) or layout.SNAPSHOT in self.listing:
            self.report(RECORDS_MISSING, missing[0], message, "missing", missing)
        else:
            key = FaultKey("missing-yet", missing)
            at = at_file(f"{self.place.label}/{missing[0]}", key.content)
            hint = "nothing to do while the plan is being made"
            self.findings.append(
                finding(RECORDS_MISSING, self.place.name, at, message, severity=WARNING, hint=hint, former=key.former)
            )

    def is_usable(self, name: str, document: Json) -> bool:
        """Checks one revision by itself, and returns whether it is valid and within the limits."""
        actual = contract.compute_id(document)
        if problem := schemas.problem("contract", document) or contract.graph_problem(document):
            digest = sha256([documents.canonical(document)])
            is_as_written = document.get("contract_id", actual) == actual
            hint = upgrade_hint("contract", document) if is_as_written else None
            former = former_content("contract-schema", name, problem, actual)
            self.report_invalid(name, f"the contract is not valid: {problem}", digest, former, hint)
            return False
        if excess := _excess(document):
            self.report(LIMIT_EXCEEDED, name, f"{name} {excess}", "contract-limit", actual)
            return False
        if document.get("contract_id", actual) != actual:
            message = f"the contract says that its id is {document['contract_id'][:12]}, but it hashes to {actual[:12]}"
            self.report(CONTRACT_TAMPERED, name, message, "wrong-id", document["contract_id"], actual)
        return True

    def check_first(self, first: Json, manifest: Json | None) -> None:
        """Checks that contract.json is revision 1, and agrees with its folder's name and with the manifest."""
        own = first.get("contract_id") or contract.compute_id(first)
        if first["revision"] != 1 or "parent_contract_id" in first:
            self.report(CONTRACT_TAMPERED, layout.CONTRACT, "contract.json is not revision 1", "not-first", own)
        if first["plan"] != self.place.name:
            message = f"the contract is for {first['plan']}, but its folder is named {clip(self.place.name)}"
            self.report(CONTRACT_TAMPERED, layout.CONTRACT, message, "folder-name", first["plan"], self.place.name)
        if manifest is None:
            return
        generation = GENERATIONS[version_of(first)]
        for code, what, stated, actual in (
            ("manifest-plan", "plan", manifest["plan"], first["plan"]),
            ("manifest-id", "contract id", manifest["contract"]["id"], own),
            ("manifest-generation", "generation", version_of(manifest), generation.manifest_version),
        ):
            if stated != actual:
                message = f"the manifest's {what} is {clip(stated)}, but the contract makes it {actual}"
                self.report(CONTRACT_TAMPERED, layout.MANIFEST, message, code, stated, actual)

    def revisions(self, first: Json) -> tuple[list[contract.Contract], list[contract.Contract]]:
        """Checks the links between revisions. Returns the final ones, oldest first, and any that is pending."""
        final, numbered = [contract.from_document(first)], {}
        folder = self.listing.get(layout.REVISIONS)
        if folder and folder.kind != FOLDER:
            message = f"{layout.REVISIONS} is a {folder.kind}, not a folder"
            self.report(RECORDS_MISSING, layout.REVISIONS, message, "not-folder", KIND_CODES[folder.kind])
        for name, entry in sorted(self.place.listing(layout.REVISIONS).items()):
            path = f"{layout.REVISIONS}/{name}"
            if match := layout.REVISION.fullmatch(name):
                numbered[int(match[1])] = path, entry
            elif name.endswith(".json") and not name.startswith("._"):
                message = "this is no revision, yet the writer may load it as the contract"
                self.report(CONTRACT_TAMPERED, path, message, "no-revision")
        for number, (path, entry) in sorted(numbered.items()):
            document = self.document(path, entry)
            if document is None or not self.is_usable(path, document):
                continue
            if number == 1:
                if contract.compute_id(document) != contract.compute_id(first):
                    message = "revision 1 differs from contract.json"
                    self.report(CONTRACT_TAMPERED, path, message, "first-differs", contract.compute_id(document))
                continue
            if link := _broken_link(document, number, first, final[-1]):
                actual = contract.compute_id(document)
                self.report(CONTRACT_TAMPERED, path, link.message, link.code, number, *link.values, actual)
            final.append(contract.from_document(document))
        return final, self.pending(first, final[-1])

    def pending(self, first: Json, live: contract.Contract) -> list[contract.Contract]:
        """The sound revision that an interrupted amendment left after the live one, as a list of one or none.

        A pending revision grants nothing, so a broken one matters only to an approval that cites it.
        """
        number = live.revision + 1
        document = read_json(self.place, f"{layout.REVISIONS}/.contract.r{number}.json.pending")
        if document is None or schemas.problem("contract", document) or _broken_link(document, number, first, live):
            return []
        revision = contract.from_document(document)
        return [revision] if revision.id == contract.compute_id(document) and not _excess(document) else []


def _excess(document: Json) -> str | None:
    """Which limit a contract is past, in words, or None."""
    try:
        contract.check_limits(document)
    except limits.LimitExceeded as error:
        return str(error)
    return None


def _reason(error: ValueError) -> str:
    """A parser's message without the offset in characters, which line endings change."""
    return str(error).partition(" (char ")[0]


class _BrokenLink(NamedTuple):
    message: str
    code: str
    values: tuple[object, ...] = ()


def _broken_link(document: Json, number: int, first: Json, parent: contract.Contract) -> _BrokenLink | None:
    """Why a revision does not follow its parent."""
    if document["revision"] != number:
        message = f"the file is named for revision {number}, but holds revision {document['revision']}"
        return _BrokenLink(message, "link-number", (document["revision"],))
    if number != parent.revision + 1:
        message = f"revision {number} follows revision {parent.revision}: those between are missing"
        return _BrokenLink(message, "link-gap", (parent.revision,))
    if document.get("parent_contract_id") != parent.id:
        message = f"revision {number} does not cite revision {parent.revision}, {parent.id[:12]}, as its parent"
        return _BrokenLink(message, "link-parent", (parent.id,))
    if (document["plan"], document["schema"]) != (first["plan"], first["schema"]):
        return _BrokenLink(f"revision {number} changes the plan's name or generation", "link-plan")
    return None
