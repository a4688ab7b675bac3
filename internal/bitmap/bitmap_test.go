package bitmap

import (
	"bytes"
	"math/big"
	"math/rand/v2"
	"testing"

	"flotilla/internal/testseed"
)

// randomBits has long stretches of equal bits, which the word-wise loops skip.
func randomBits(random *rand.Rand, size int) []byte {
	data := bytes.Repeat([]byte{byte(-random.IntN(2))}, size)
	for range random.IntN(size/4 + 2) {
		data[random.IntN(size)] = byte(random.Uint32())
	}
	return data
}

func bit(data []byte, at int64) int64 {
	if at/8 >= int64(len(data)) {
		return 0
	}
	return int64(data[at/8] >> (7 - at%8) & 1)
}

func TestCountAndFind(t *testing.T) {
	random := testseed.Random(t)
	for range 5000 {
		data := randomBits(random, 1+random.IntN(100))
		to := random.Int64N(int64(8*len(data)) + 1)
		from := random.Int64N(to + 1)
		count, first := int64(0), [2]int64{-1, -1}
		for at := to - 1; at >= from; at-- {
			count += bit(data, at)
			first[bit(data, at)] = at
		}
		if Count(data, from, to) != count || Find(data, from, to, false) != first[0] || Find(data, from, to, true) != first[1] {
			t.Fatalf("%x from %d to %d: want count %d, first zero and one at %v", data, from, to, count, first)
		}
	}
}

func TestLogic(t *testing.T) {
	random := testseed.Random(t)
	for range 500 {
		a := randomBits(random, 1+random.IntN(40))
		b := randomBits(random, 1+random.IntN(len(a)))
		and, or, xor, not := bytes.Clone(a), bytes.Clone(a), bytes.Clone(a), bytes.Clone(a)
		And.Apply(and, b)
		Or.Apply(or, b)
		Xor.Apply(xor, b)
		Not.Apply(not, a)
		for at := range int64(8 * len(a)) {
			if x, y := bit(a, at), bit(b, at); bit(and, at) != x&y || bit(or, at) != x|y || bit(xor, at) != x^y || bit(not, at) == x {
				t.Fatalf("bit %d of %x and %x", at, a, b)
			}
		}
	}
}

func TestFields(t *testing.T) {
	random := testseed.Random(t)
	for range 20_000 {
		field := Field{Offset: random.Int64N(20), Width: 1 + random.IntN(64)}
		field.Signed = field.Width == 64 || random.IntN(2) == 0
		size := new(big.Int).Lsh(big.NewInt(1), uint(field.Width))
		lowest := new(big.Int)
		if field.Signed {
			lowest.Rsh(size, 1).Neg(lowest)
		}
		before := randomBits(random, int(field.End()))
		old, increment := field.Get(before), int64(random.Uint64())>>random.IntN(64)
		above := big.NewInt(old)
		above.Add(above, big.NewInt(increment)).Sub(above, lowest)

		want := new(big.Int).Mod(above, size)
		fits := want.Cmp(above) == 0
		policy := Overflow(random.IntN(3))
		if !fits && policy == Saturate {
			if want.SetInt64(0); above.Sign() > 0 {
				want.Sub(size, big.NewInt(1))
			}
		}
		value, ok := field.Add(old, increment, policy)
		if ok != (fits || policy != Fail) || ok && value != want.Add(want, lowest).Int64() {
			t.Fatalf("%+v: %d + %d with policy %d gives %d, %v; want %d", field, old, increment, policy, value, ok, want)
		}

		after := bytes.Clone(before)
		field.Set(after, value)
		for at := range int64(8 * len(after)) {
			want := bit(before, at)
			if shift := field.Offset + int64(field.Width) - 1 - at; at >= field.Offset && shift >= 0 {
				want = value >> shift & 1
			}
			if bit(after, at) != want || field.Get(after) != value {
				t.Fatalf("%+v: setting %d in %x gives %x", field, value, before, after)
			}
		}
	}
}
