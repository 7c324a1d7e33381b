import grimp
import numpy as np
from scipy.sparse.csgraph import connected_components


def test_no_modules_import_each_other_in_a_circle():
    """Imports under `TYPE_CHECKING` and inside functions count too."""
    packages = "jointfit", "jointfit_app", "jointfit_worker", "jointfit_cli"
    graph = grimp.build_graph(*packages, cache_dir=None)
    modules = sorted(graph.modules)
    imported = map(graph.find_modules_directly_imported_by, modules)
    links = [[other in names for other in modules] for names in imported]
    parts = connected_components(np.array(links), connection="strong")[1].tolist()
    assert [name for name, part in zip(modules, parts, strict=True) if parts.count(part) > 1] == []
