package ranked

import (
	"slices"
	"unsafe"
)

const (
	// fanout is the number of keys at which a node splits.
	fanout = 64
	// sparse is the number of keys below which a node joins a neighbour that has room.
	sparse = fanout / 4
)

// node is a leaf, with a value for each key, or an inner node, with a child for
// each key. Only the root can be empty. An inner node's key i is above all of child i-1
// and not above any of child i; its key 0 is never consulted.
type node[V any] struct {
	keys       keyBlock
	children   []branch[V]
	values     []V
	generation Generation
}

// branch is a node and the number of items under it.
type branch[V any] struct {
	node  *node[V]
	items int
}

func countItems[V any](branches []branch[V]) (items int) {
	for i := range branches {
		items += branches[i].items
	}
	return items
}

func (n *node[V]) isLeaf() bool { return n.children == nil }

func (n *node[V]) usedBytes() int64 {
	return int64(unsafe.Sizeof(*n)) + n.keys.usedBytes() + capBytes(n.children) + capBytes(n.values)
}

func (n *node[V]) subtreeBytes() int64 {
	total := n.usedBytes()
	for _, child := range n.children {
		total += child.node.subtreeBytes()
	}
	return total
}

func capBytes[T any](s []T) int64 {
	var element T
	return int64(cap(s)) * int64(unsafe.Sizeof(element))
}

// childFor returns the index of the child in which key belongs.
func (n *node[V]) childFor(key Key, by ordering) int {
	i, found := n.keys.search(1, key, by)
	if found {
		return i
	}
	return i - 1
}

// itemsBefore returns the rank at which child i starts. Like childAt, it counts
// from the nearer end, which makes both edges of a tree cheap.
func (b *branch[V]) itemsBefore(i int) int {
	if children := b.node.children; i > len(children)/2 {
		return b.items - countItems(children[i:])
	}
	return countItems(b.node.children[:i])
}

// childAt returns the child that holds the given rank, and the rank within it.
func (b *branch[V]) childAt(rank int) (*branch[V], int) {
	children := b.node.children
	if rank < b.items/2 {
		i := 0
		for ; rank >= children[i].items; i++ {
			rank -= children[i].items
		}
		return &children[i], rank
	}
	i := len(children)
	for rank -= b.items; rank < 0; rank += children[i].items {
		i--
	}
	return &children[i], rank
}

// own returns the branch's node, first replacing it by a copy if it is shared.
func (b *branch[V]) own(o *Owner) *node[V] {
	if shared := b.node; shared.generation != o.Generation {
		b.node = &node[V]{shared.keys.clone(), slices.Clone(shared.children), slices.Clone(shared.values), o.Generation}
		o.UsedBytes += b.node.usedBytes() - shared.usedBytes()
	}
	return b.node
}

// split moves the keys from index at onwards to a new node.
func (n *node[V]) split(at int) branch[V] {
	right := &node[V]{generation: n.generation, keys: n.keys.cut(at)}
	if n.isLeaf() {
		n.values, right.values = cut(n.values, at)
		return branch[V]{right, len(right.values)}
	}
	n.children, right.children = cut(n.children, at)
	return branch[V]{right, countItems(right.children)}
}

func (n *node[V]) removeChild(i int) {
	n.keys.remove(i, i+1)
	n.children = slices.Delete(n.children, i, i+1)
}

// mergeIfSparse joins child i to a neighbour, if it is sparse and one has room.
func (n *node[V]) mergeIfSparse(o *Owner, i int) {
	size := n.children[i].node.keys.len()
	if size >= sparse {
		return
	}
	switch {
	case i > 0 && size+n.children[i-1].node.keys.len() < fanout:
		n.merge(o, i-1)
	case i+1 < len(n.children) && size+n.children[i+1].node.keys.len() < fanout:
		n.merge(o, i)
	}
}

// merge moves the contents of child i+1 into child i.
func (n *node[V]) merge(o *Owner, i int) {
	left, right := n.children[i].own(o), n.children[i+1].node
	o.UsedBytes -= left.usedBytes() + right.usedBytes()
	for j := range right.keys.len() {
		key := right.keys.at(j)
		if j == 0 && !right.isLeaf() {
			key = n.keys.at(i + 1)
		}
		left.keys.insert(left.keys.len(), key)
	}
	left.values = append(left.values, right.values...)
	left.children = append(left.children, right.children...)
	o.UsedBytes += left.usedBytes()
	n.children[i].items += n.children[i+1].items
	n.removeChild(i + 1)
}
