package command

import (
	"iter"

	"github.com/tidwall/redcon"

	"flotilla/listpack"
	"flotilla/rdb"
	"flotilla/slots"
	"flotilla/store"
)

// KeyedEffect is one command in a stream of effects. In a sharded cluster its keys share a slot.
type KeyedEffect struct {
	Raw    []byte
	Offset int // in the stream
	Slot   slots.Slot

	request *Request
}

// Keys returns the names of the effect's keys. It must be called before the next effect is yielded.
func (e KeyedEffect) Keys() (names [][]byte) {
	for _, index := range e.request.Spec.KeyIndexes(e.request.Args, nil) {
		names = append(names, e.request.Args[index])
	}
	return names
}

// KeyedEffects yields the commands of a stream that have keys. The stream is one that Effects recorded.
func KeyedEffects(stream []byte) iter.Seq[KeyedEffect] {
	return func(yield func(KeyedEffect) bool) {
		var r Request
		var args [][]byte
		for offset := 0; offset < len(stream); {
			var rest []byte
			_, args, _, rest, _ = redcon.ReadNextCommand(stream[offset:], args[:0])
			end := len(stream) - len(rest)
			if r.Prepare(args, nil); r.Keys > 0 && !yield(KeyedEffect{stream[offset:end], offset, r.Key.Slot, &r}) {
				return
			}
			offset = end
		}
	}
}

// partBytes is about how much of a large value one command recreates.
const partBytes = 64 << 10

// Recreate records commands that give a key the value and expiry time of entry.
// A large value takes many short ones, and between them drain may empty Buf.
func (e *Effects) Recreate(db int, entry *store.Entry, drain func()) {
	e.enter(db)
	name, expiresAt := entry.Key().Name, entry.ExpiresAt()
	switch object := entry.Object(); {
	case object == nil && entry.Type() == store.TypeString:
		set := e.open("SET").arg(name).arg((&store.String{Entry: *entry}).Bytes())
		if expiresAt != store.NoExpiry {
			set.word("PXAT").int(expiresAt)
		}
	// Redis and Valkey refuse each other's payloads for a hash whose fields expire.
	case entry.Type() == store.TypeString, entry.Type() == store.TypeHash && (&store.Hash{Entry: *entry}).NextFieldExpiry() != store.NoExpiry,
		object != nil && object.UsedBytes() > 4*partBytes && recreators[entry.Type()] != nil:
		e.open("DEL").arg(name)
		recreators[entry.Type()](&parts{effects: e, name: name, drain: drain}, entry)
		if expiresAt != store.NoExpiry {
			e.open("PEXPIREAT").arg(name).int(expiresAt)
		}
	case expiresAt == store.NoExpiry:
		e.open("RESTORE").arg(name).int(0).arg(rdb.Dump(*entry)).word("REPLACE")
	default:
		e.open("RESTORE").arg(name).int(expiresAt).arg(rdb.Dump(*entry)).word("ABSTTL").word("REPLACE")
	}
}

// parts records the commands that build one key.
type parts struct {
	effects *Effects
	name    []byte
	drain   func()

	latest effect
	start  int // of latest, in Buf
}

func (p *parts) begin(command string) effect {
	p.drain()
	p.start = len(p.effects.Buf)
	p.effects.commands++
	p.latest = p.effects.open(command).arg(p.name)
	return p.latest
}

// extend returns a command that has room for another element.
func (p *parts) extend(command string) effect {
	if p.latest.stream == nil || len(p.effects.Buf)-p.start >= partBytes {
		return p.begin(command)
	}
	return p.latest
}

// recreators cover the types that commands can rebuild exactly. The others are restored by copying their blocks.
var recreators = map[store.Type]func(*parts, *store.Entry){
	store.TypeString: func(p *parts, entry *store.Entry) {
		text := store.String{Entry: *entry}
		for chunk := range text.Chunks(0, text.Len()) {
			p.begin("APPEND").arg(chunk)
		}
	},
	store.TypeList: func(p *parts, entry *store.Entry) {
		var buf listpack.IntBuffer
		for element := range (&store.List{Entry: *entry}).Forward(0) {
			p.extend("RPUSH").arg(element.Text(&buf))
		}
	},
	store.TypeSet: func(p *parts, entry *store.Entry) {
		var buf listpack.IntBuffer
		for member := range (&store.Set{Entry: *entry}).All() {
			p.extend("SADD").arg(member.Text(&buf))
		}
	},
	store.TypeSortedSet: func(p *parts, entry *store.Entry) {
		var buf listpack.IntBuffer
		set := store.SortedSet{Entry: *entry}
		for member, score := range set.Range(0, set.Len(), false) {
			p.extend("ZADD").float(score).arg(member.Text(&buf))
		}
	},
	store.TypeHash: func(p *parts, entry *store.Entry) {
		var buf listpack.IntBuffer
		hash := store.Hash{Entry: *entry}
		for field := range hash.All() {
			p.extend("HSET").arg(field.Name.Text(&buf)).arg(field.Value.Text(&buf))
		}
		for field := range hash.All() {
			if field.ExpiresAtUnixMs != store.NoExpiry {
				p.begin("HPEXPIREAT").int(field.ExpiresAtUnixMs).word("FIELDS").int(1).arg(field.Name.Text(&buf))
			}
		}
	},
}
