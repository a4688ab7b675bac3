package oracle

// Keys is the family of commands that apply to every type. It is useful only
// beside others, whose keys it works on.
var Keys = &Family{
	Name: "generic",
	Words: map[string]Word{
		"key":       Form("anykey"),
		"condition": Mostly(Form("[NX|XX|GT|LT]"), Form("(NX|XX|GT|LT)...")),
		"never":     OneOf("0", "-100", "-9223372036854775808"),
	},
	Commands: []Command{
		{Template: "(DEL|UNLINK) key...", Weight: 4},
		{Template: "(EXISTS|TOUCH) key..."},
		{Template: "(TYPE|PERSIST) key", Weight: 20},
		{Template: "(RENAME|RENAMENX) key key", Weight: 4},
		{Template: "COPY key key [REPLACE]", Weight: 4},
		{Template: "(EXPIRE key seconds|PEXPIRE key milliseconds) condition"},
		{Template: "(EXPIREAT key unixtime|PEXPIREAT key unixtimems) condition"},
		{Template: "((EXPIRE|PEXPIRE) key never|(EXPIREAT|PEXPIREAT) key (past|never)) condition", Weight: 4},
		{Template: "(EXPIRE|PEXPIRE|EXPIREAT) key 9223372036854775807", Weight: 1},
		{Template: "(TTL|EXPIRETIME) key", Compare: Near(5)},
		{Template: "(PTTL|PEXPIRETIME) key", Compare: Near(5000)},
		{Template: "KEYS pattern", Compare: Unordered(1)},
		{Template: "SCAN 0 COUNT 1000 [MATCH pattern] [TYPE (STRING|LIST|HASH|JUNK)]", Compare: Scanned(1), Intact: true},
		{Template: "SCAN (0|JUNK) (COUNT int|MATCH|JUNK)", Compare: SameShape, Weight: 3, Intact: true},
		{Template: "(DBSIZE|DUMP key|OBJECT (ENCODING|REFCOUNT|FREQ) key)", Compare: SameShape},
		// Redis 7.2, unlike later versions, measures a key that is due. A scan expires those.
		{Template: "MEMORY USAGE key [SAMPLES count]", Compare: SameShape, Weight: 3, Prelude: []string{"SCAN", "0", "COUNT", "100000"}},
		{Template: "RANDOMKEY", Compare: Anything, Weight: 2},
		{Template: "RESTORE key (0|-1|JUNK) value [REPLACE] [ABSTTL] [IDLETIME int] [FREQ int]", Weight: 3},
		{Template: "(JUNK|OBJECT JUNK) value...", Weight: 1, Intact: true},
	},
}

// Databases is the family of commands that need more than one database, which a
// sharded cluster lacks.
var Databases = &Family{
	Name:  "databases",
	Words: map[string]Word{"db": Mostly(Between(0, 2), OneOf("-1", "16", "JUNK"))},
	Commands: []Command{
		{Template: "MOVE anykey db", Weight: 100},
		{Template: "COPY anykey anykey DB db [REPLACE]", Weight: 100},
		{Template: "SWAPDB db db", Weight: 50},
		{Template: "(FLUSHDB|FLUSHALL) [SYNC|ASYNC]", Weight: 1},
	},
}

func init() {
	register(Keys)
	register(Databases)

	// Redis's numeric SORT fails if an earlier command left ERANGE in errno. Parsing a score clears it.
	clearErrno := []string{"ZADD", "{o}none", "XX", "1.5", "member"}
	register(&Family{
		Name: "sort",
		Words: map[string]Word{
			"id":     OneOf("1", "2", "3", "10", "-4", "2.5"),
			"weight": OneOf("{o}w1", "{o}w2", "{o}w3", "{o}w10"),
			"get":    OneOf("#", "{o}w*", "{o}w*->", "{o}w*->f", "{o}h*->F", "fixed"),
		},
		Commands: []Command{
			{Template: "RPUSH key id...", Weight: 20},
			{Template: "LTRIM key 0 8"},
			{Template: "SET weight (int|float|value)"},
			{Template: "HSET ({o}h1|{o}h2|{o}h3) F int"},
			{Template: "(SADD key id...|ZADD key (int id)...)", Weight: 4},
			// Ties under ALPHA BY, and a set that is not sorted, have no defined order.
			{Template: "(SORT|SORT_RO) key [BY ({o}w*|{o}h*->F)] [LIMIT index count] [GET get]... [ASC|DESC] [STORE key]",
				Weight: 40, Prelude: clearErrno},
			{Template: "SORT anykey ALPHA [LIMIT index count] [DESC] [STORE key]", Weight: 20, Prelude: clearErrno},
			{Template: "SORT key BY NOSORT [LIMIT index count] [DESC] STORE key", Intact: true},
			{Template: "SORT key BY (NOSORT|{o}w* ALPHA) [DESC]", Compare: Unordered(1), Intact: true},
		},
	})
}
