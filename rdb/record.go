package rdb

import "flotilla/store"

// RecordKind says what a Record holds.
type RecordKind uint8

// The kinds of record.
const (
	// Aux is an auxiliary field: a Name and a Value.
	Aux RecordKind = iota + 1
	// Function is a library, whose code is the Value.
	Function
	// Key is a Name in a DB, with an Entry.
	Key
	// Omission stands for something about the key Name, in DB, that Flotilla does
	// not keep. Value describes it, and the user should be told.
	Omission
)

// Record is one item of a file. All of one that a Reader returns is valid only until the next.
type Record struct {
	Kind        RecordKind
	Offset      int64 // in the file
	Name, Value []byte

	DB              int
	ExpiresAtUnixMs int64 // or store.NoExpiry; it may have passed
	// Entry is the key's value, checked and decoded. From a Reader it also has the
	// key's name and expiry time, so command.Effects.Recreate can turn it into
	// commands of a bounded size. Its UsedBytes is the memory that the key needs.
	Entry *store.Entry

	payload encoder
}

// Payload returns a key's value as DUMP would, whatever its encoding in the file was.
func (r *Record) Payload() []byte { return r.payload.dump(r.Entry) }

// Version returns the lowest version that holds the record.
func (r *Record) Version() Version {
	switch r.Kind {
	case Key:
		return versionFor(r.Entry)
	case Function:
		return Redis70
	}
	return Redis50
}
