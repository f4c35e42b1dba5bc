"""What pycaffe's modules need for today's libraries, and to know our layers."""

from collections.abc import Iterator

from caffe_dcn.plugin.blocks import Edit, insert, modernise

_IO, _DETECTOR = "python/caffe/io.py", "python/caffe/detector.py"
_COORD_MAP, _DRAW = "python/caffe/coord_map.py", "python/caffe/draw.py"
_OURS = "'DeformableConvolution'"


def pycaffe_edits() -> Iterator[Edit]:
    binding = "python/caffe/_caffe.cpp"
    yield insert(
        binding,
        r'bp::def\("layer_type_list".*?\n',
        '  bp::def("upgrade_net", +[](const string& bytes) {\n'
        "    NetParameter net;\n"
        '    CHECK(net.ParseFromString(bytes) && UpgradeNetAsNeeded("the network", &net));\n'
        "    const string out = net.SerializeAsString();\n"
        "    return bp::object(bp::handle<>(PyBytes_FromStringAndSize(out.data(), out.size())));\n"
        "  });",
    )
    yield modernise(_IO, r"\.tostring\(\)", ".tobytes()")
    yield modernise(_IO, r"np\.fromstring\(datum\.data,", "np.frombuffer(bytearray(datum.data),")
    # scikit-image now smooths before it shrinks, which the published models never saw.
    yield modernise(_IO, r"mode='constant'\)", "mode='constant', anti_aliasing=False)")
    yield insert(
        _IO,
        r"\ndef load_image\(.*?\n",
        "    img = skimage.img_as_float(skimage.io.imread(filename)).astype(np.float32)\n"
        "    if img.ndim == 3 and img.shape[2] == 2:  # grey and alpha\n"
        "        img = img[:, :, 0]\n"
        "    if img.ndim == 3 and not color:\n"
        "        img = skimage.color.rgb2gray(img[:, :, :3])",
        replacing=r"    img = skimage\.img_as_float\([^\n]*\n",
        required=False,
    )
    # NumPy no longer takes floats as indices.
    yield modernise(_DETECTOR, r"(context_crop = im)\[box.*", r"\1[_rows_and_columns(box)]")
    yield modernise(_DETECTOR, r"(crop = im)\[window.*", r"\1[_rows_and_columns(window)]")
    yield insert(
        _DETECTOR,
        r"\nimport caffe\n",
        "def _rows_and_columns(box):\n"
        "    top, left, bottom, right = map(int, box)\n"
        "    return slice(top, bottom), slice(left, right)",
        required=False,
    )

    yield modernise(_COORD_MAP, r"(in \['Convolution', )'Pooling'", rf"\1{_OURS}, 'Pooling'")
    yield modernise(
        _COORD_MAP,
        r"get\('convolution_param', fn\.params\)",
        "get('convolution_param', fn.params.get('deformable_convolution_param', fn.params))",
    )
    yield modernise(
        _COORD_MAP, r"top\.fn\.type_name == 'Crop'", f"top.fn.type_name in ('Crop', {_OURS})"
    )
    yield modernise(_DRAW, r"(if layertype == 'Convolution')", rf"\1 or layertype == {_OURS}")
    # Opening the file first would leave it empty where Graphviz is missing.
    yield insert(
        _DRAW,
        "",
        "    picture = draw_net(caffe_net, rankdir, ext, phase, display_lrm)\n"
        "    with open(filename, 'wb') as fid:\n"
        "        fid.write(picture)",
        replacing=r"    with open\(filename, 'wb'\) as fid:\n *fid\.write\(draw_net[^\n]*\n",
        required=False,
    )
    yield modernise(
        _DRAW,
        r"display_lrm=display_lrm\)\.create\(format=ext\)",
        "display_lrm=display_lrm).create(format='dot' if ext == 'raw' else ext)",
    )
