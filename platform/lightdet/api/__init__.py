"""The public functions, one for each command. Each module is imported when it is first used."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lightdet.api.comparison import compare_models as compare_models
    from lightdet.api.data import check_data as check_data
    from lightdet.api.data import convert_data as convert_data
    from lightdet.api.data import fit_anchors as fit_anchors
    from lightdet.api.data import preview_data as preview_data
    from lightdet.api.fleets import create_fleet as create_fleet
    from lightdet.api.fleets import enroll as enroll
    from lightdet.api.fleets import enroll_many as enroll_many
    from lightdet.api.fleets import fleet_history as fleet_history
    from lightdet.api.fleets import list_fleets as list_fleets
    from lightdet.api.fleets import renew as renew
    from lightdet.api.fleets import retire as retire
    from lightdet.api.fleets import rotate_keys as rotate_keys
    from lightdet.api.fleets import update_fleet as update_fleet
    from lightdet.api.jobs import cancel as cancel
    from lightdet.api.jobs import doctor as doctor
    from lightdet.api.jobs import follow_job as follow_job
    from lightdet.api.jobs import job_log as job_log
    from lightdet.api.jobs import job_status as job_status
    from lightdet.api.jobs import list_jobs as list_jobs
    from lightdet.api.jobs import prune as prune
    from lightdet.api.models import export_model as export_model
    from lightdet.api.models import list_models as list_models
    from lightdet.api.models import list_presets as list_presets
    from lightdet.api.models import save_report as save_report
    from lightdet.api.models import serve_ui as serve_ui
    from lightdet.api.models import show_model as show_model
    from lightdet.api.pages import write_page as write_page
    from lightdet.api.prediction import evaluate as evaluate
    from lightdet.api.prediction import evaluate_results as evaluate_results
    from lightdet.api.prediction import predict as predict
    from lightdet.api.promotion import promote as promote
    from lightdet.api.promotion import write_kit as write_kit
    from lightdet.api.quickstart import demo as demo
    from lightdet.api.rollouts import advance as advance
    from lightdet.api.rollouts import fleet_status as fleet_status
    from lightdet.api.rollouts import rollback as rollback
    from lightdet.api.rollouts import watch as watch
    from lightdet.api.training import resume as resume
    from lightdet.api.training import submit as submit
    from lightdet.api.training import tune as tune
    from lightdet.training.reporting import Monitor as Monitor

_MODULES = {
    "api.comparison": ("compare_models",),
    "api.data": ("check_data", "convert_data", "fit_anchors", "preview_data"),
    "api.fleets": (
        "create_fleet",
        "enroll",
        "enroll_many",
        "fleet_history",
        "list_fleets",
        "renew",
        "retire",
        "rotate_keys",
        "update_fleet",
    ),
    "api.jobs": ("cancel", "doctor", "follow_job", "job_log", "job_status", "list_jobs", "prune"),
    "api.models": ("export_model", "list_models", "list_presets", "save_report", "serve_ui", "show_model"),
    "api.pages": ("write_page",),
    "api.prediction": ("evaluate", "evaluate_results", "predict"),
    "api.promotion": ("promote", "write_kit"),
    "api.quickstart": ("demo",),
    "api.rollouts": ("advance", "fleet_status", "rollback", "watch"),
    "api.training": ("resume", "submit", "tune"),
    "training.reporting": ("Monitor",),
}
NAMES = frozenset(name for names in _MODULES.values() for name in names)


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"lightdet.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
