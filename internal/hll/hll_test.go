package hll

import (
	"testing"

	"flotilla/internal/testseed"
)

func TestSelfTest(t *testing.T) {
	if err := SelfTest(testseed.Choose(t)); err != nil {
		t.Error(err)
	}
}

func TestRuns(t *testing.T) {
	var registers Registers
	copy(registers[100:], []uint8{3, 3, 3, 3, 3, 0, 32})
	sketch, _ := New(nil).Merge(&registers)
	const want = "Z:100 v:3,4 v:3,1 z:1 v:32,1 Z:16277"
	if got, err := sketch.DescribeRuns(); got != want || err != nil {
		t.Errorf("runs are %q, %v; want %q", got, err, want)
	}
	if sketch, changed, _ := sketch.raise(0, maxSparseRank+1); !changed || !sketch.IsDense() {
		t.Error("a rank that no run can hold did not make the sketch dense")
	}
}

func FuzzSparse(f *testing.F) {
	f.Add([]byte{0x7f, 0xff}, []byte("a"))
	f.Add([]byte{0x7f, 0xfe, 0x83}, []byte("b"))
	f.Add([]byte{0x80, 0x7f}, []byte("c"))
	f.Fuzz(func(t *testing.T, runs, element []byte) {
		sketch := append(New(nil)[:headerBytes], runs...)
		_, before := sketch.Count()
		sketch, _, err := sketch.Add(element)
		if _, after := sketch.Count(); before == nil && (err != nil || after != nil) {
			t.Errorf("Add spoiled a sound sketch: %v, %v", err, after)
		}
	})
}
