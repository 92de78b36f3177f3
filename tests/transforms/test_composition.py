import numpy as np
import pytest
from geometry.examples import field_of, ndims, oblique_grid, quick, ripple, scattered, sheared
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from napari_reg.errors import InputError
from napari_reg.transforms import Affine, DisplacementField


@quick
@given(ndims, st.lists(st.booleans(), min_size=3, max_size=3))
def test_the_grouping_of_a_chain_does_not_matter(ndim, bends):
    a, b, c = (
        field_of(ripple, oblique_grid(ndim, seed)) if bent else sheared(ndim, seed)
        for seed, bent in enumerate(bends)
    )
    points = scattered(ndim)

    assert_allclose(((a @ b) @ c)(points), a(b(c(points))), atol=1e-9)
    assert_allclose((a @ (b @ c))(points), a(b(c(points))), atol=1e-9)


def test_neighbouring_affines_merge_so_chains_stay_short():
    field = field_of(ripple, oblique_grid(2))

    chain = (field @ sheared(2, 1)) @ (sheared(2, 2) @ field)

    assert [type(part) for part in chain.parts] == [DisplacementField, Affine, DisplacementField]
    assert isinstance(sheared(2, 1) @ sheared(2, 2), Affine)


def test_a_chain_has_the_units_of_its_ends():
    whole = sheared(2).with_units("mm", "px") @ sheared(2).with_units("um", "mm")

    assert (whole.fixed_unit, whole.moving_unit) == ("um", "px")


def test_transforms_that_do_not_join_up_are_refused():
    with pytest.raises(InputError, match="gives px but the next takes um"):
        sheared(2).with_units("um", "mm") @ sheared(2).with_units("mm", "px")
    with pytest.raises(InputError, match="2D and a 3D"):
        sheared(2) @ sheared(3)


def test_detail_is_measured_in_the_fixed_world():
    field, enlarge = field_of(ripple, oblique_grid(2)), Affine(np.diag([4, 2, 1]))

    assert (enlarge @ field).detail == pytest.approx(0.8)
    assert (field @ enlarge).detail == pytest.approx(0.2)
