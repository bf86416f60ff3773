from covey.methods.registry import METHODS, OPTIONS


def test_every_option_belongs_to_some_method():
    used_options = {option for method in METHODS.values() for option in method.options}
    assert used_options == set(OPTIONS.values())


def test_only_hierarchical_methods_accept_height():
    for method in METHODS.values():
        assert (OPTIONS["height"] in method.options) == (method.family == "hierarchical")
