from archmatrix.audit import symbols


def test_a_name_as_long_as_cutlasses_is_demangled():
    (spelt,) = symbols.demangled(["_Z6kernelI" + "5Tiled" * 400 + "Evv"])
    assert spelt.startswith("void kernel<Tiled, Tiled")
