from sysmill.core.registry import kind_class
from sysmill.store.recipe import tooling_of


def source_of(name):
    kind = kind_class(name)
    return tooling_of(kind(kind.options_type()))["source"]


def test_a_recipe_covers_the_whole_domain_of_its_kind_and_no_other():
    assert source_of("flow-logs") == source_of("flow-paths") != source_of("mlgo-logs")
