"""The Python API: a function for each command, and the types that they take and return.

docs/python.md is its manual. Failures raise `derivations.errors.Error`.
"""

from derivations.accepted_catalogue import Change
from derivations.derivation import (
    Checks,
    Dependency,
    Derivation,
    Input,
    Package,
    ReplacedPackage,
    Step,
)
from derivations.file_tree import Entry, Site
from derivations.recipes.platforms import ImportFacts, OneRuntime, Platform, StringEdit
from derivations.recipes.recipe import Backend, Run, Scram, Seal, Toolchain
from derivations.recipes.registries.rules import SourcePackage
from derivations.recipes.schema.json_schema import recipe_schema as schema
from store.audit.audit import AuditOptions, audit
from store.audit.causes.kinds_of_cause import Finding
from store.audit.results import Audit, Copy, Difference, Result
from store.author.bump import bump
from store.author.develop import develop
from store.author.init import Written, init
from store.author.install import Installed, install, uninstall
from store.author.migrate_pins import migrate
from store.author.new_recipe import new
from store.author.outdated import Outdated, outdated
from store.build.add_directory import add_tree as add
from store.build.options import Cluster
from store.cache.format.signing_keys import generate_key as keygen
from store.cache.transfer.summary import Transfer
from store.cache.upkeep.copy import Copied
from store.cache.upkeep.copy import copy as cache_copy
from store.cache.upkeep.list_and_verify import CachedPath, Verified
from store.cache.upkeep.list_and_verify import list_cache as cache_list
from store.cache.upkeep.list_and_verify import verify_cache as cache_verify
from store.cache.upkeep.prune import Pruned, Retention
from store.cache.upkeep.prune import prune as cache_prune
from store.cache.upkeep.read_all_metadata import Problem
from store.context import Context
from store.doctor.check_result import Diagnosis
from store.doctor.run_checks import examine as doctor
from store.explain.derivation_changes import FieldChange
from store.explain.diff import Diff, FileChange, PackageChange, Side, Totals, diff
from store.explain.dry_run import Forecast, forecast
from store.explain.graph import ChainItem, Chains, Graph, Node, why
from store.explain.graph import graph_of as graph
from store.explain.list_recipes_and_paths import InstalledRow, PathRow, RecipeRow, Shown, show
from store.explain.list_recipes_and_paths import installed_rows as list_installed
from store.explain.list_recipes_and_paths import recipe_rows as list_recipes
from store.explain.list_recipes_and_paths import stored_rows as list_paths
from store.explain.provenance import provenance
from store.explain.pull_request_markdown import markdown as report_markdown
from store.explain.pull_request_report import Review, Reviewed
from store.explain.pull_request_report import review as report
from store.explain.rebuild_causes import ChangedRecipe, Explanation, explain
from store.explain.sbom import sbom
from store.export.write import Export
from store.gc.choose_garbage import Limits, Removal
from store.gc.collect import Collected
from store.gc.collect import collect as gc
from store.gc.collect import remove_paths as gc_paths
from store.gc.roots import Root, add_roots, list_roots, remove_roots
from store.history.choose_rollback_release import PastRelease, Rollback
from store.history.dispatch_to_area_or_cache import history, rollback
from store.lock.write_lock_files import lock
from store.objects.manifest import About, Manifest, OldCopy, Provenance, Reference
from store.objects.published_area import Release
from store.objects.store_path import StorePath
from store.progress import LineReporter, Reporter
from store.publish.cvmfs_repository import Repository
from store.publish.destination import Destination
from store.publish.report import Amount, Published, PublishedPackage
from store.publish.retire import Retired, Selection, retire
from store.realise.activate import activate
from store.realise.build_shell import shell
from store.realise.export_packages import export
from store.realise.fetch_sources import fetch
from store.realise.publish_packages import publish
from store.realise.pull_packages import pull
from store.realise.push_packages import push
from store.realise.realise import realise
from store.realise.record_accepted_catalogue import accept
from store.realise.resolve_names import Location, Request
from store.realise.resolve_names import locations as path
from store.realise.resolve_names import log_files as log
from store.realise.run import run
from store.scan.scan import Flagged, ScannedPackage, ScanResult, Unmatched, scan
from store.settings import Settings, load_settings
from store.verify.compare_files import Damage
from store.verify.find_damage import Verification, verify
from store.verify.repair import repair

__all__ = [
    "About", "Amount", "Audit", "AuditOptions", "Backend", "CachedPath", "ChainItem", "Chains",
    "Change", "ChangedRecipe", "Checks", "Cluster", "Collected", "Context", "Copied", "Copy",
    "Damage", "Dependency", "Derivation", "Destination", "Diagnosis", "Diff", "Difference", "Entry",
    "Explanation", "Export", "FieldChange", "FileChange", "Finding", "Flagged", "Forecast", "Graph",
    "ImportFacts", "Input", "Installed", "InstalledRow", "Limits", "LineReporter", "Location",
    "Manifest", "Node", "OldCopy", "OneRuntime", "Outdated", "Package", "PackageChange",
    "PastRelease", "PathRow", "Platform", "Problem", "Provenance", "Pruned", "Published",
    "PublishedPackage", "RecipeRow", "Reference", "Release", "Removal", "ReplacedPackage",
    "Reporter", "Repository", "Request", "Result", "Retention", "Retired", "Review", "Reviewed",
    "Rollback", "Root", "Run", "ScanResult", "ScannedPackage", "Scram", "Seal", "Selection",
    "Settings", "Shown", "Side", "Site", "SourcePackage", "Step", "StorePath", "StringEdit",
    "Toolchain", "Totals", "Transfer", "Unmatched", "Verification", "Verified", "Written", "accept",
    "activate", "add", "add_roots", "audit", "bump", "cache_copy", "cache_list", "cache_prune",
    "cache_verify", "develop", "diff", "doctor", "explain", "export", "fetch", "forecast", "gc",
    "gc_paths", "graph", "history", "init", "install", "keygen", "list_installed", "list_paths",
    "list_recipes", "list_roots", "load_settings", "lock", "log", "migrate", "new", "outdated",
    "path", "provenance", "publish", "pull", "push", "realise", "remove_roots", "repair", "report",
    "report_markdown", "retire", "rollback", "run", "sbom", "scan", "schema", "shell", "show",
    "uninstall", "verify", "why",
]  # fmt: skip
