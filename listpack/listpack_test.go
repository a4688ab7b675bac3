package listpack

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"flotilla/internal/testseed"
)

func randomText(rng *rand.Rand) []byte {
	if rng.IntN(2) == 0 {
		return strconv.AppendInt(nil, int64(rng.Uint64())>>rng.IntN(64), 10)
	}
	lengths := []int{0, 1, 5, 63, 64, 125, 126, 4095, 4096, 16377, 16378, 16379}
	return bytes.Repeat([]byte{'a' + byte(rng.IntN(3))}, lengths[rng.IntN(len(lengths))])
}

func TestSpliceAgainstSlice(t *testing.T) {
	rng := testseed.Random(t)
	pack, model := New(nil), [][]byte{}
	for range 2000 {
		from := rng.IntN(len(model) + 1)
		to := min(from+rng.IntN(3+len(model)/10), len(model))
		var texts [][]byte
		var values []Value
		for range rng.IntN(4) {
			text := randomText(rng)
			texts, values = append(texts, text), append(values, String(text))
		}
		pack = pack.Splice(pack.Seek(from), pack.Seek(to), values...)
		model = slices.Replace(model, from, to, texts...)

		if _, err := Validate(pack); err != nil || pack.Len() != len(model) {
			t.Fatalf("Validate: %v; Len = %d, want %d", err, pack.Len(), len(model))
		}
		for i, text := range model {
			if value, _ := pack.At(pack.Seek(i)); !bytes.Equal(value.AppendText(nil), text) {
				t.Fatalf("element %d = %+v, want %q", i, value, text)
			}
		}
		needle, want := randomText(rng), -1
		for i := 0; i < len(model) && want < 0; i += 2 {
			if bytes.Equal(model[i], needle) {
				want = pack.Seek(i)
			}
		}
		if got := pack.Find(First, String(needle), 2); got != want {
			t.Fatalf("Find = %d, want %d", got, want)
		}
		if joined := New(nil).AppendRange(pack, First, pack.End()); !bytes.Equal(joined, pack) {
			t.Fatal("AppendRange made a different pack")
		}
	}
}

func TestEncoding(t *testing.T) {
	got := New(nil, String([]byte("hi")), Int(5), Int(-1), Int(1<<15))
	want := "\x15\x00\x00\x00\x04\x00" + "\x82hi\x03" + "\x05\x01" + "\xdf\xff\x02" + "\xf2\x00\x80\x00\x04" + "\xff"
	if string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCountBeyondHeader(t *testing.T) {
	pack := New(nil, slices.Repeat([]Value{Int(1)}, 70000)...)
	if pack = pack.Splice(First, pack.Seek(10000)); pack.Len() != 60000 {
		t.Errorf("Len = %d, want 60000", pack.Len())
	}
}

func FuzzParseInt(f *testing.F) {
	for _, text := range []string{"", "0", "-0", "-", "01", "+1", "1 ", "9223372036854775807", "9223372036854775808", "-9223372036854775808", "-9223372036854775809"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		want, err := strconv.ParseInt(text, 10, 64)
		canonical := err == nil && strconv.FormatInt(want, 10) == text
		if got, ok := ParseInt([]byte(text)); ok != canonical || ok && got != want {
			t.Errorf("ParseInt(%q) = %d, %v", text, got, ok)
		}
	})
}

func FuzzValidate(f *testing.F) {
	f.Add([]byte(New(nil, Int(-5000), String(make([]byte, 200)), Int(1<<40))))
	f.Add([]byte("\x09\x00\x00\x00\x01\x00\xf0\x01\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		pack, err := Validate(data)
		if err != nil {
			return
		}
		count := len(slices.Collect(pack.All()))
		if count != pack.Len() || pack.Skip(pack.End(), -count) != First {
			t.Errorf("walks disagree on %q", data)
		}
	})
}
