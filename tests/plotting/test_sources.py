import pytest

from gpuforest import RandomForestClassifier


@pytest.mark.parametrize(("arguments", "ending"), [((), "alone"), (([[0]],), "with X")])
def test_a_refusal_says_which_arguments_it_got(arguments, ending):
    from gpuforest.plotting import plot_oob_curve

    with pytest.raises(TypeError, match=rf"with X and y.*Got RandomForestClassifier {ending}\.$"):
        plot_oob_curve(RandomForestClassifier(), *arguments)
