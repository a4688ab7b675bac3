package store

import (
	"iter"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"flotilla/internal/testseed"
	"flotilla/listpack"
)

func listTexts(values iter.Seq[listpack.Value]) (texts []string) {
	for value := range values {
		texts = append(texts, string(value.AppendText(nil)))
	}
	return texts
}

func checkList(t *testing.T, l *List, want []string, from int) {
	t.Helper()
	backward := listTexts(l.Backward(from - 1))
	slices.Reverse(backward)
	if got := append(backward, listTexts(l.Forward(from))...); !slices.Equal(got, want) {
		t.Fatalf("the list is %.10q, want %.10q", got, want)
	}
	chunked := l.chunked()
	if chunked == nil {
		return
	}
	size := int(unsafe.Sizeof(*chunked)) + len(chunked.backing)*int(unsafe.Sizeof(listChunk{}))
	for _, c := range chunked.chunks {
		if size += cap(c.pack); c.length == 0 || len(c.pack) > MaxPackedBytes && c.length > 1 {
			t.Fatalf("a chunk has %d elements in %d bytes", c.length, len(c.pack))
		}
	}
	if got := chunked.UsedBytes(); got != int64(size) {
		t.Fatalf("UsedBytes = %d, want %d", got, size)
	}
}

func randomElement(random *rand.Rand) string {
	repeats := []int{1, 30, 200, 1000}[random.IntN(4)]
	if random.IntN(60) == 0 {
		repeats = MaxPackedBytes - 20 + random.IntN(40)
	}
	return strings.Repeat(strconv.Itoa(random.IntN(3)), repeats)
}

func TestListAgainstSlice(t *testing.T) {
	random, db := testseed.Random(t), openKeyspace(t, 1).DB(0)
	l, clone := &List{*entryNamed(db, "list")}, &List{*entryNamed(db, "clone")}
	var model, cloneModel []string
	for step := range 30000 {
		element := randomElement(random)
		index := []int{0, len(model), random.IntN(len(model) + 1)}[random.IntN(3)]
		existing := min(index, len(model)-1)
		switch op := random.IntN(100); {
		case op < 70-step/1500%2*50 || len(model) == 0:
			l.Insert(index, []byte(element))
			model = slices.Insert(model, index, element)
		case op < 85:
			count := 1
			if random.IntN(100) == 0 {
				count = random.IntN(len(model) - existing + 1)
			}
			l.DeleteRange(existing, count)
			model = slices.Delete(model, existing, existing+count)
		case op < 94:
			l.Set(existing, []byte(element))
			model[existing] = element
		case op < 96:
			l.AppendPack(listpack.New(nil, listpack.String([]byte(element)), listpack.Int(7)))
			model = append(model, element, "7")
		case op < 98:
			limit, fromTail, removed := 1+random.IntN(20), random.IntN(2) == 0, 0
			if fromTail {
				slices.Reverse(model)
			}
			model = slices.DeleteFunc(model, func(text string) bool {
				if text != element || removed == limit {
					return false
				}
				removed++
				return true
			})
			if fromTail {
				slices.Reverse(model)
			}
			if got := l.Remove([]byte(element), limit, fromTail); got != removed {
				t.Fatalf("Remove = %d, want %d", got, removed)
			}
		default:
			checkList(t, clone, cloneModel, 0)
			clone.CopyFrom(&l.Entry)
			cloneModel = slices.Clone(model)
			l, clone = clone, l
		}
		if l.Len() != len(model) || l.Exists() != (len(model) > 0) {
			t.Fatalf("Len = %d, want %d", l.Len(), len(model))
		}
		if index < len(model) && string(l.At(index).AppendText(nil)) != model[index] {
			t.Fatalf("element %d is wrong", index)
		}
		if step%20 == 0 {
			checkList(t, l, model, random.IntN(len(model)+1))
		}
	}
}

func TestListMemoryFollowsItsElements(t *testing.T) {
	l := &List{*entryNamed(openKeyspace(t, 1).DB(0), "queue")}
	const length, element = 100000, "twelve bytes"
	for i := range 3 * length {
		if l.Insert(l.Len(), []byte(element)); i >= length {
			l.DeleteRange(0, 1)
		}
		if i%1000 == 0 {
			l.Insert(l.Len()/2, []byte("rare"))
		}
	}
	if got := l.UsedBytes(); got > int64(length*len(element)*3/2) {
		t.Errorf("%d elements take %d bytes", l.Len(), got)
	}
	if l.Remove([]byte(element), l.Len(), false); l.Packed() == nil {
		t.Errorf("%d short elements are not packed", l.Len())
	}
}
