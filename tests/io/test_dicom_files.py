"""Each way of storing a slice gives its HU, and each kind of damage its cause."""

import struct
import zipfile
import zlib

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid as uids
from pydicom.encaps import encapsulate
from pydicom.fileset import FileSet

from tests.dicom_factory import body_hu, ct_slices, multi_frame, save, write_series
from tomolens.core.errors import TomolensError
from tomolens.core.padding import PADDING_BELOW_HU
from tomolens.core.units import require_hu
from tomolens.io import limits
from tomolens.io.reading import open_scan, read, survey

HU = body_hu((3, 32, 48))
OUTSIDE = np.hypot(*np.meshgrid(np.linspace(-1, 1, 32), np.linspace(-1, 1, 48), indexing="ij")) > 1
ENCODERS = {
    uids.JPEGLosslessSV1: lambda a: imagecodecs.jpeg8_encode(a.view("u2"), lossless=True, bitspersample=16),
    uids.JPEGLSLossless: lambda a: imagecodecs.jpegls_encode(a.view("u2")),
    uids.JPEG2000Lossless: lambda a: imagecodecs.jpeg2k_encode(a, codecformat="j2k", reversible=True),
    uids.HTJ2KLossless: lambda a: imagecodecs.htj2k_encode(a, reversible=True),
    "1.2.840.10008.1.2.4.110": lambda a: imagecodecs.jpegxl_encode(a.view("u2"), lossless=True),
    "1.2.840.10008.1.2.8.1": lambda a: zlib.compress(a.tobytes(), wbits=-15),
    "1.2.840.10008.1.2.1.98": lambda a: a.tobytes(),
}


def save_compressed(dataset, path, syntax, fragments=1, cut=None):
    frames = np.frombuffer(dataset.PixelData, "<i2").reshape(-1, dataset.Rows, dataset.Columns)
    data = encapsulate([bytes(ENCODERS[syntax](frame))[:cut] for frame in frames], fragments, has_bot=False)
    dataset.add_new("PixelData", "OB", data)
    dataset["PixelData"].is_undefined_length = True
    dataset.file_meta.TransferSyntaxUID, dataset.preamble = syntax, bytes(128)
    pydicom.dcmwrite(path, dataset, implicit_vr=False, little_endian=True, force_encoding=True)
    return path


@pytest.mark.parametrize("syntax", ENCODERS)
def test_compressed_syntaxes_with_negative_values(tmp_path, syntax):
    path = save_compressed(ct_slices(HU[:1], intercept=0)[0], tmp_path / "x", syntax, fragments=2)
    np.testing.assert_array_equal(read(path).hu, HU[:1])


@pytest.mark.parametrize(
    "syntax",
    [
        uids.ImplicitVRLittleEndian,
        uids.ExplicitVRBigEndian,
        uids.DeflatedExplicitVRLittleEndian,
        uids.RLELossless,
    ],
)
def test_other_syntaxes_with_sequences_and_a_long_header(tmp_path, syntax):
    slices = ct_slices(HU, intercept=0, dtype=">i2" if syntax == uids.ExplicitVRBigEndian else "<i2")
    for one in slices:
        icon = pydicom.Dataset()
        icon.Rows = 2
        icon.add_new("PixelData", "OW", bytes(8))
        icon.is_undefined_length_sequence_item = True
        one.IconImageSequence = [icon]
        one["IconImageSequence"].is_undefined_length = True
        one.private_block(0x29, "X", create=True).add_new(1, "OB", np.random.default_rng(0).bytes(50_000))
        if syntax == uids.RLELossless:
            one.compress(syntax)
        one.file_meta.TransferSyntaxUID = syntax
    np.testing.assert_array_equal(read(save(slices, tmp_path)).hu, HU)


@pytest.mark.parametrize("fragments", [1, 2])
def test_compressed_multi_frame_in_a_zip(tmp_path, fragments):
    path = save_compressed(multi_frame(ct_slices(HU)), tmp_path / "x", uids.JPEGLSLossless, fragments)
    with zipfile.ZipFile(tmp_path / "x.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(path, "../../escaped")
    np.testing.assert_array_equal(read(tmp_path / "x.zip").hu, HU)
    assert not (tmp_path.parents[1] / "escaped").exists()


def test_any_names_nested_with_no_preamble_and_zipped(tmp_path):
    folder = tmp_path / "검사 1" / "肺 CT"
    folder.mkdir(parents=True)
    for index, one in enumerate(ct_slices(HU)):
        del one.file_meta
        one.save_as(folder / f"снимок {index}.img", implicit_vr=True, little_endian=True)
    (folder / "._снимок 0.dcm").write_bytes(b"\0\5\26\7")
    np.testing.assert_array_equal(read(tmp_path).hu, HU)
    with zipfile.ZipFile(tmp_path / "x.zip", "w") as archive:
        for file in folder.iterdir():
            archive.write(file, file.relative_to(tmp_path))
    np.testing.assert_array_equal(read(tmp_path / "x.zip").hu, HU)
    np.testing.assert_array_equal(read(tmp_path).hu, HU)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_dicomdir_stands_for_its_folder(tmp_path):
    files = FileSet()
    for path in write_series(tmp_path / "loose", HU).iterdir():
        files.add(path)
    files.write(tmp_path / "cd")
    np.testing.assert_array_equal(read(tmp_path / "cd/DICOMDIR").hu, HU)


def test_each_slice_has_its_own_rescale(tmp_path):
    slices = ct_slices(HU, intercept=0)
    for one, slope, intercept in zip(slices, (0.25, 1, 2), (0.5, -7, 100), strict=True):
        one.RescaleSlope, one.RescaleIntercept = slope, intercept
    expected = np.stack([HU[0] / 4 + 0.5, HU[1] - 7, HU[2] * 2 + 100])
    np.testing.assert_array_equal(read(save(slices, tmp_path)).hu, expected)
    np.testing.assert_array_equal(read(save([multi_frame(slices)], tmp_path / "one")).hu, expected)


@pytest.mark.parametrize(
    ("fill", "bits", "dtype", "tag"),
    [
        (63536, 12, "<u2", None),
        (63536, 16, "<u2", None),
        (65535, 12, "<u2", None),
        (32768, 12, "<u2", None),
        (4095, 12, "<u2", 4095),
        (1024, 12, "<u2", 1024),
        (-32768, 12, "<i2", None),
        (-2000, 16, "<i2", 1064),
    ],
)
def test_padding_never_passes_for_tissue(tmp_path, fill, bits, dtype, tag):
    hu = HU.copy()
    hu[:, 16, 24] = 3071 if dtype == "<u2" else 1023
    slices = ct_slices(np.where(OUTSIDE, fill - 1024, hu), dtype=dtype, BitsStored=bits, HighBit=bits - 1)
    for one in slices if tag else ():
        one.add_new("PixelPaddingValue", "US", tag)
    found = read(save(slices, tmp_path)).hu
    assert (found[:, OUTSIDE] < PADDING_BELOW_HU).all()
    np.testing.assert_array_equal(found[:, ~OUTSIDE], hu[:, ~OUTSIDE])


def test_an_overlay_in_the_high_bits_is_not_tissue(tmp_path):
    marked = HU.copy()
    marked[:, 10:12, 5:40] += 2**12
    np.testing.assert_array_equal(read(write_series(tmp_path, marked, dtype="<u2", BitsStored=12)).hu, HU)


@pytest.mark.parametrize("kept_bytes", [0, 100, 140, 500, 950, -2000, -1])
@pytest.mark.parametrize("name", ["000.dcm", "IM0"])
def test_a_truncated_first_slice_is_refused(tmp_path, kept_bytes, name):
    write_series(tmp_path, HU)
    for index, path in enumerate(sorted(tmp_path.iterdir())):
        path.rename(tmp_path / name.replace("0", str(index)))
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:kept_bytes])
    with pytest.raises(TomolensError, match=f"{name}.*(truncated|cut off)"):
        read(tmp_path)


@pytest.mark.parametrize("syntax", ENCODERS)
def test_a_short_compressed_stream_is_refused(tmp_path, syntax):
    path = save_compressed(ct_slices(HU[:1])[0], tmp_path / "x", syntax, cut=-200)
    with pytest.raises(TomolensError, match="truncated or corrupt"):
        read(path)


def test_compressed_pixels_labelled_as_plain_are_refused(tmp_path):
    syntax = "1.2.840.10008.1.2.1.98"
    path = save_compressed(ct_slices(HU[:1])[0], tmp_path / "x", syntax)
    path.write_bytes(path.read_bytes().replace(syntax.encode(), syntax[:-3].encode() + bytes(3)))
    with pytest.raises(TomolensError, match="transfer syntax says not"):
        read(path)


def test_damage_elsewhere_does_not_block_a_scan(tmp_path):
    write_series(tmp_path / "good", HU, SeriesInstanceUID="1.2.3")
    bad = write_series(tmp_path / "bad", HU) / "001.dcm"
    bad.write_bytes(bad.read_bytes()[:-9])
    (tmp_path / "good/copy.dcm").write_bytes((tmp_path / "good/001.dcm").read_bytes()[:-9])
    np.testing.assert_array_equal(read(tmp_path, "1.2.3").hu, HU)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_random_damage_to_a_header_gives_a_scan_or_a_refusal(tmp_path):
    path = write_series(tmp_path, HU[:1]) / "000.dcm"
    intact, random, refused = path.read_bytes(), np.random.default_rng(0), 0
    for _ in range(400):
        data = bytearray(intact)
        data[random.integers(132, len(intact) - HU[0].size * 2)] = random.integers(256)
        path.write_bytes(data)
        try:
            assert np.isfinite(read(path).hu).all()
        except TomolensError:
            refused += 1
    assert 0 < refused < 400


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"ImagePositionPatient": None}, "ImagePositionPatient"),
        ({"PixelSpacing": [0, 0]}, "pixel spacing"),
        ({"RescaleSlope": 0}, "rescale slope"),
        ({"Columns": 24}, "more pixels"),
        ({"Rows": 60_000}, "limit is 2,048"),
        ({"NumberOfFrames": 10**9}, "limit is 10,000"),
    ],
)
def test_unusable_headers_name_their_cause(tmp_path, tags, cause):
    with pytest.raises(TomolensError, match=cause):
        open_scan(write_series(tmp_path, HU, **tags))


def test_one_slice_without_its_rescale_is_refused(tmp_path):
    slices = ct_slices(HU)
    del slices[1].RescaleIntercept
    with pytest.raises(TomolensError, match=r"001\.dcm lacks the rescale"):
        read(save(slices, tmp_path))


def test_declared_units_are_read_but_not_processed(tmp_path):
    require_hu(read(write_series(tmp_path / "converted", HU, RescaleType="US")))
    iodine = read(write_series(tmp_path / "iodine", HU, RescaleType="MGML"))
    perfusion = read(save([multi_frame(ct_slices(HU), rescale_type="US")], tmp_path / "perfusion"))
    for scan in (iodine, perfusion):
        with pytest.raises(TomolensError, match="Rescale Type"):
            require_hu(scan)


def test_limits_on_slices_and_zips(tmp_path, monkeypatch):
    folder = write_series(tmp_path / "in", HU)
    with zipfile.ZipFile(tmp_path / "x.zip", "w") as archive:
        archive.write(folder / "000.dcm")
    monkeypatch.setattr(limits, "MAX_SLICES", 2)
    monkeypatch.setattr(limits, "MAX_UNZIPPED_BYTES", 1000)
    with pytest.raises(TomolensError, match="3 slices; the limit is 2"):
        open_scan(folder)
    with pytest.raises(TomolensError, match="unpacks to"):
        survey(tmp_path / "x.zip")


def test_damaged_zips_are_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "x.zip", "w") as archive:
        for path in write_series(tmp_path / "in", body_hu((2, 128, 128))).iterdir():
            archive.write(path, path.name)
    data = (tmp_path / "x.zip").read_bytes()
    (tmp_path / "cut.zip").write_bytes(data[:-100])
    (tmp_path / "flipped.zip").write_bytes(data[:20_000] + struct.pack("B", data[20_000] ^ 1) + data[20_001:])
    with pytest.raises(TomolensError, match="incomplete zip"):
        read(tmp_path / "cut.zip")
    with pytest.raises(TomolensError, match="corrupt"):
        read(tmp_path / "flipped.zip")


@pytest.mark.parametrize(
    ("name", "cause"), [("x.tar.gz", "unpack"), ("x.7z", "unpack"), ("x.hdr", "Analyze")]
)
def test_formats_that_are_not_read_say_what_to_do(tmp_path, name, cause):
    (tmp_path / name).write_bytes(bytes(400))
    with pytest.raises(TomolensError, match=cause):
        read(tmp_path / name)


def test_links_are_followed_once(tmp_path):
    folder = write_series(tmp_path / "real", HU)
    (tmp_path / "in").mkdir()
    try:
        (tmp_path / "in/loop").symlink_to(tmp_path / "in")
    except OSError:
        pytest.skip("needs symbolic links")
    (tmp_path / "in/series").symlink_to(folder)
    (tmp_path / "in/gone").symlink_to(tmp_path / "nothing")
    scan = read(tmp_path / "in")
    np.testing.assert_array_equal(scan.hu, HU)
    assert "1 of the input's files" in scan.notes[0]


@pytest.mark.parametrize("syntax", [uids.JPEG2000Lossless, uids.JPEGLosslessSV1])
@pytest.mark.parametrize(("intercept", "bits"), [(0, 13), (-1024, 12)], ids=["signed", "all positive"])
def test_signed_pixels_in_a_narrower_unsigned_stream(tmp_path, syntax, intercept, bits):
    hu = HU[:1].copy()
    hu[0, 14:18, 20:26] = 1500
    (one,) = ct_slices(hu, intercept=intercept)
    stream = ((hu[0] - intercept).astype(int) % 2**bits).astype("u2")
    if syntax == uids.JPEG2000Lossless:
        data = imagecodecs.jpeg2k_encode(stream, codecformat="j2k", reversible=True, bitspersample=bits)
    else:
        data = imagecodecs.jpeg8_encode(stream, lossless=True, bitspersample=bits)
    one.add_new("PixelData", "OB", encapsulate([bytes(data)]))
    one.file_meta.TransferSyntaxUID = syntax
    np.testing.assert_array_equal(read(save([one], tmp_path)).hu, hu)


@pytest.mark.parametrize(("dtype", "intercept"), [("<u2", -1024), ("<i2", 0)])
def test_values_at_the_top_of_their_words(tmp_path, dtype, intercept):
    slices = ct_slices(HU, dtype=dtype, intercept=intercept, BitsStored=12, HighBit=15)
    for one in slices:
        one.PixelData = (np.frombuffer(one.PixelData, dtype) << 4).tobytes()
    np.testing.assert_array_equal(read(save(slices, tmp_path)).hu, HU)


def test_a_range_of_padding_is_not_tissue(tmp_path):
    slices = ct_slices(np.where(OUTSIDE, 2000 + np.arange(48), HU), intercept=0)
    for one in slices:
        one.add_new("PixelPaddingValue", "SS", 2100)
        one.add_new("PixelPaddingRangeLimit", "SS", 2000)
    hu = read(save(slices, tmp_path)).hu
    assert (hu[:, OUTSIDE] < PADDING_BELOW_HU).all()
    np.testing.assert_array_equal(hu[:, ~OUTSIDE], HU[:, ~OUTSIDE])
