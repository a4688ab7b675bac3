// Package ranked is an ordered map that also finds an item by its rank: a
// copy-on-write B+tree whose inner nodes count the items under each child.
//
// Keys live in pointer-free blocks, as do values whose type has no pointers.
// Every operation is O(log n), plus the items that a range covers.
//
// A Tree is a small value and may sit inside another tree's items. All the
// trees of one object are changed through that object's Owner. To clone the
// object, copy its trees and Fork its Owner: from then on each side copies a
// node before changing it, so one side may be read, with no lock, while the
// other is changed.
package ranked

import (
	"iter"
	"slices"
	"sync/atomic"
)

// Key orders items by Number, then by Name. The bytes of a Name that a tree
// returns never change, even after its item is removed.
type Key struct {
	Number uint64
	Name   []byte
}

// Generation marks a block with the Owner that may change it in place.
type Generation uint64

var lastGeneration atomic.Uint64

// Owner is the right to change an object's blocks, and the count of their
// bytes. The zero value is ready.
type Owner struct {
	Generation Generation
	UsedBytes  int64
}

// Fork returns the Owner of a clone. Neither side owns the existing blocks
// afterwards.
func (o *Owner) Fork() Owner {
	last := Generation(lastGeneration.Add(2))
	o.Generation = last - 1
	return Owner{Generation: last, UsedBytes: o.UsedBytes}
}

// Tree maps keys to values. The zero value is empty. A pointer to a value is
// valid until the tree next changes; only Edit's may be written through.
type Tree[V any] struct {
	root branch[V]
}

// Len returns the number of items.
func (t *Tree[V]) Len() int { return t.root.items }

// Find returns the number of items before key, and key's value or nil.
func (t *Tree[V]) Find(key Key) (rank int, value *V) {
	return t.find(key, byKey)
}

// FindName is Find by Name alone, for a tree whose names ascend with its keys.
func (t *Tree[V]) FindName(name []byte) (rank int, value *V) {
	return t.find(Key{Name: name}, byName)
}

func (t *Tree[V]) find(key Key, by ordering) (rank int, value *V) {
	b := t.root
	if b.node == nil {
		return 0, nil
	}
	for !b.node.isLeaf() {
		i := b.node.childFor(key, by)
		rank += b.itemsBefore(i)
		b = b.node.children[i]
	}
	i, found := b.node.keys.search(0, key, by)
	if !found {
		return rank + i, nil
	}
	return rank + i, &b.node.values[i]
}

// At returns the item of the given rank, which must exist.
func (t *Tree[V]) At(rank int) (Key, *V) {
	leaf, i := t.leafAt(rank)
	return leaf.keys.at(i), &leaf.values[i]
}

// Value is At without the key, which takes cache misses of its own.
func (t *Tree[V]) Value(rank int) *V {
	leaf, i := t.leafAt(rank)
	return &leaf.values[i]
}

func (t *Tree[V]) leafAt(rank int) (leaf *node[V], index int) {
	b := &t.root
	for !b.node.isLeaf() {
		b, rank = b.childAt(rank)
	}
	return b.node, rank
}

// Range yields the items with ranks in [from, to), backwards if reverse. The
// tree must not change meanwhile.
func (t *Tree[V]) Range(from, to int, reverse bool) iter.Seq2[Key, *V] {
	return func(yield func(Key, *V) bool) { t.walk(from, to, reverse, yield) }
}

func (t *Tree[V]) walk(from, to int, reverse bool, yield func(Key, *V) bool) {
	rank, step := from, 1
	if reverse {
		rank, step = to-1, -1
	}
	for left := to - from; left > 0; {
		leaf, i := t.leafAt(rank)
		for ; left > 0 && 0 <= i && i < len(leaf.values); i += step {
			if !yield(leaf.keys.at(i), &leaf.values[i]) {
				return
			}
			rank += step
			left--
		}
	}
}

// Edit returns the value of the given rank, which must exist, for changing.
func (t *Tree[V]) Edit(o *Owner, rank int) *V {
	b := &t.root
	for !b.own(o).isLeaf() {
		b, rank = b.childAt(rank)
	}
	return &b.node.values[rank]
}

// Insert adds an item under a key that the tree does not hold.
func (t *Tree[V]) Insert(o *Owner, key Key, value V) {
	if t.root.node == nil {
		t.root.node = &node[V]{generation: o.Generation}
		o.UsedBytes += t.root.node.usedBytes()
	}
	right := t.root.insert(o, key, value)
	if right.node == nil {
		return
	}
	root := &node[V]{generation: o.Generation, children: []branch[V]{t.root, right}}
	root.keys.insert(0, Key{})
	root.keys.insert(1, right.node.keys.at(0))
	o.UsedBytes += root.usedBytes()
	t.root = branch[V]{root, t.root.items + right.items}
}

// insert returns the new right sibling if the node had to split.
func (b *branch[V]) insert(o *Owner, key Key, value V) (right branch[V]) {
	n := b.own(o)
	b.items++
	before := n.usedBytes()
	var i int
	if n.isLeaf() {
		i, _ = n.keys.search(0, key, byKey)
		n.keys.insert(i, key)
		n.values = slices.Insert(n.values, i, value)
	} else {
		i = n.childFor(key, byKey)
		sibling := n.children[i].insert(o, key, value)
		if sibling.node == nil {
			return branch[V]{}
		}
		n.keys.insert(i+1, sibling.node.keys.at(0))
		n.children = slices.Insert(n.children, i+1, sibling)
	}
	if n.keys.len() == fanout {
		right = n.split(splitPoint(i))
		b.items -= right.items
		o.UsedBytes += right.node.usedBytes()
	}
	o.UsedBytes += n.usedBytes() - before
	return right
}

// splitPoint divides a node that filled up at index i. Insertions at an edge
// tend to continue there, so they leave the other part nearly full.
func splitPoint(i int) int {
	switch {
	case i == 0:
		return fanout / 8
	case i >= fanout-2:
		return fanout - fanout/8
	}
	return fanout / 2
}

// Remove deletes key's item and reports whether there was one.
func (t *Tree[V]) Remove(o *Owner, key Key) bool {
	rank, value := t.Find(key)
	if value != nil {
		t.RemoveRange(o, rank, rank+1)
	}
	return value != nil
}

// RemoveRange deletes the items with ranks in [from, to). A tree of one leaf keeps
// it, so that a queue that keeps running empty does not keep allocating.
func (t *Tree[V]) RemoveRange(o *Owner, from, to int) {
	if from >= to {
		return
	}
	if to-from == t.Len() && !t.root.node.isLeaf() {
		t.Clear(o)
		return
	}
	t.root.remove(o, from, to)
	for n := t.root.node; n != nil && len(n.children) == 1; n = t.root.node {
		o.UsedBytes -= n.usedBytes()
		t.root = n.children[0]
	}
}

// Clear deletes every item and node.
func (t *Tree[V]) Clear(o *Owner) {
	if t.root.node != nil {
		o.UsedBytes -= t.root.node.subtreeBytes()
		t.root = branch[V]{}
	}
}

func (b *branch[V]) remove(o *Owner, from, to int) {
	n := b.own(o)
	b.items -= to - from
	before := n.usedBytes()
	if n.isLeaf() {
		n.keys.remove(from, to)
		n.values = slices.Delete(n.values, from, to)
	} else {
		n.removeFromChildren(o, from, to)
	}
	o.UsedBytes += n.usedBytes() - before
}

func (n *node[V]) removeFromChildren(o *Owner, from, to int) {
	i := 0
	for ; from >= n.children[i].items; i++ {
		from -= n.children[i].items
		to -= n.children[i].items
	}
	first := i
	for ; to > 0; from = 0 {
		child := &n.children[i]
		end := min(to, child.items)
		if to -= child.items; end-from == child.items {
			o.UsedBytes -= child.node.subtreeBytes()
			n.removeChild(i)
		} else {
			child.remove(o, from, end)
			i++
		}
	}
	// At most two children shrank; with none, two have just become neighbours.
	for i = min(max(i-1, first), len(n.children)-1); i >= first; i-- {
		n.mergeIfSparse(o, i)
	}
}
