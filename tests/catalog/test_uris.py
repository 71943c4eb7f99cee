import pickle
from urllib.parse import parse_qs, quote, unquote, urlsplit

import pytest
from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sysmill.catalog import Benchmark, BenchmarkUri, Datasets


@pytest.mark.parametrize(
    ("typed", "canonical"),
    [
        ("a-v0", "benchmark://a-v0"),
        ("GENERATOR://Gen/7", "generator://Gen/7"),
        ("a/b c/%41?k=1&blank=&k=2#f", "benchmark://a/b%20c/A?k=1&k=2#f"),
        ("a/50%", "benchmark://a/50%25"),
        ("a/%FF", "benchmark://a/%FF"),
        ("a/x?u=http://b", "benchmark://a/x?u=http%3A%2F%2Fb"),
        ("file:///tmp/x", "file:///tmp/x"),
    ],
)
def test_uris_have_one_canonical_form(typed, canonical):
    assert BenchmarkUri.canonicalize(typed) == canonical


@given(st.text())
def test_any_text_parses_and_its_canonical_form_is_stable(text):
    uri = BenchmarkUri.from_string(text)
    assert BenchmarkUri.canonicalize(str(uri)) == str(uri)


@given(st.text(), st.dictionaries(st.text(), st.lists(st.text(min_size=1), min_size=1)))
def test_urllib_reads_back_the_parts(name, params):
    uri = BenchmarkUri("benchmark", "a-v0", f"/{name}", params, "f")
    parts = urlsplit(str(uri))
    assert parts.path == quote(f"/{name}") and unquote(parts.path) == uri.path
    assert parse_qs(parts.query) == uri.params == params
    assert BenchmarkUri.from_string(str(uri)).path == uri.path


def test_a_uri_is_a_frozen_ordered_value():
    a, b = BenchmarkUri.from_string("a/x?k=1"), BenchmarkUri.from_string("b/x")
    a.params["k"].append("2")
    assert {a, b} == {BenchmarkUri.from_string("benchmark://a/%78?k=1"), "benchmark://b/x"}
    assert a < b and pickle.loads(pickle.dumps(a)) == a
    with pytest.raises(AttributeError):
        a.path = "/y"


def test_a_benchmark_compares_by_uri_and_is_read_once_on_use():
    reads = []
    a, b = Benchmark("d/a", lambda: reads.append(1) or b"x"), Benchmark("d/b", bytes)
    assert sorted({b, a, Benchmark("benchmark://d/a", bytes)}) == [a, b] and not reads
    assert (a.contents, a.contents, reads) == (b"x", b"x", [1])


def test_a_file_uri_is_absolute_or_starts_at_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "a b").mkdir()
    (file := tmp_path / "a b/n#1").write_bytes(b"hi")
    monkeypatch.chdir(tmp_path)
    for uri in (file.as_uri(), "file://a%20b/n%231", "file://./a b/../a b/n%231"):
        assert Datasets().benchmark(uri).contents == b"hi"
    for uri in ("file://absent", "file://a%20b", "proto://absent", "file://%00"):
        with pytest.raises(FileNotFoundError):
            Datasets().benchmark(uri)


def _message_class():
    field = descriptor_pb2.FieldDescriptorProto
    schema = descriptor_pb2.FileDescriptorProto(name="b.proto", package="b", syntax="proto3")
    file, benchmark = schema.message_type.add(name="File"), schema.message_type.add(name="Bench")
    file.oneof_decl.add(name="data")
    file.field.add(name="contents", number=1, type=field.TYPE_BYTES, oneof_index=0)
    file.field.add(name="uri", number=2, type=field.TYPE_STRING, oneof_index=0)
    benchmark.field.add(name="uri", number=1, type=field.TYPE_STRING)
    benchmark.field.add(name="program", number=2, type=field.TYPE_MESSAGE, type_name=".b.File")
    return message_factory.GetMessages([schema])["b.Bench"]


Message = _message_class()
# A varint, a fixed64, a fixed32, a group that holds a field 1, and `dynamic_config`.
UNKNOWN = b"\x20\x96\x01" + b"\x29" + bytes(8) + b"\x35" + bytes(4) + b"\x3b\x0a\x01x\x3c\x1a\x00"
WHOLE = Message(uri="p-v0/x", program={"contents": b"code" * 40}).SerializeToString() + UNKNOWN


def from_message(folder, message):
    (folder / "message").write_bytes(message)
    return Datasets().benchmark(f"proto://{folder}/message")


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(cut=st.integers(0, len(WHOLE) * 2), at=st.integers(-32, 16), byte=st.integers(0, 255))
def test_damaged_messages_are_read_as_protobuf_reads_them(tmp_path, cut, at, byte):
    damaged = bytearray(WHOLE)
    damaged[at] = byte
    damaged = bytes(damaged[:cut])
    try:
        expected = Message.FromString(damaged)
    except DecodeError:
        expected = Message()
    if expected.program.WhichOneof("data") != "contents":
        with pytest.raises(ValueError, match="message: "):
            from_message(tmp_path, damaged)
    else:
        found = from_message(tmp_path, damaged)
        assert found.contents == expected.program.contents
        assert found.uri == BenchmarkUri.from_string(expected.uri or f"proto://{tmp_path}/message")


def test_a_message_may_point_to_a_file_and_to_nothing_else(tmp_path):
    (tmp_path / "program").write_bytes(b"code")
    local = Message(uri="p-v0/y", program={"uri": (tmp_path / "program").as_uri()})
    found = from_message(tmp_path, WHOLE + local.SerializeToString())
    assert (str(found.uri), found.contents) == ("benchmark://p-v0/y", b"code")
    with pytest.raises(ValueError, match="only file:// is followed"):
        from_message(tmp_path, Message(program={"uri": "proto://message"}).SerializeToString())
