package oracle

func init() {
	expiry := Mostly(Form("EX seconds|PX milliseconds|EXAT unixtime|PXAT unixtimems"),
		Form("(EXAT|PXAT) past|(EX|PX|EXAT|PXAT) (0|-5)|EX 9223372036854775807"))
	register(&Family{
		Name: "string",
		Words: map[string]Word{
			"expiry":  expiry,
			"offset":  Mostly(Between(0, 20), OneOf("-1", "5000", "70000", "536870912", "9223372036854775807")),
			"letters": func(g *Generator) []string { return []string{g.letters(g.IntN(24))} },
			"decimal": Mostly(Form("float"), OneOf("1e30", "0.333333333333333333333", "1.1e4932", "1e4933", "1e-4000", "1e-5000")),
		},
		Commands: []Command{
			{Template: "SET key (value|int|letters)", Weight: 40},
			{Template: "SET key value [NX|XX] [GET] [expiry|KEEPTTL]", Weight: 30},
			{Template: "SET key value (NX|XX|GET|KEEPTTL|PERSIST|expiry)..."},
			{Template: "(SETNX|GETSET|APPEND) key value", Weight: 20},
			{Template: "SETEX key seconds value"},
			{Template: "PSETEX key milliseconds value"},
			{Template: "(GET|STRLEN|GETDEL) key", Weight: 30},
			{Template: "GETEX key [expiry|PERSIST] [expiry|PERSIST|KEEPTTL|NX]", Weight: 20},
			{Template: "(GETRANGE|SUBSTR) key index index"},
			{Template: "SETRANGE farkey offset value"},
			{Template: "MGET key..."},
			{Template: "(MSET|MSETNX) (key value)..."},
			{Template: "(INCR|DECR) key"},
			{Template: "(INCRBY|DECRBY) key int", Weight: 20},
			{Template: "INCRBYFLOAT key decimal", Weight: 20},
			{Template: "MSET {o}a letters {o}b letters"},
			{Template: "LCS ({o}a|{o}list:0) ({o}b|{o}none) [LEN] [IDX] [MINMATCHLEN count] [WITHMATCHLEN]"},
		},
	})
	register(&Family{
		Name:  "conditional",
		Newer: true,
		Words: map[string]Word{
			"text":      OneOf("a", "b", "7"),
			"digest":    Mostly(OneOf("e6c632b61e964e1f", "E6C632B61E964E1F", "575a0b1c44d8843f"), OneOf("e6c6", "zzzzzzzzzzzzzzzz")),
			"condition": Form("(IFEQ|IFNE) text|(IFDEQ|IFDNE) digest"),
		},
		Commands: []Command{
			{Template: "SET key text [condition] [EX seconds|KEEPTTL]", Weight: 30, Intact: true},
			// Redis replies twice to GET with a malformed digest.
			{Template: "SET key text ((IFEQ|IFNE) text|(IFDEQ|IFDNE) 575A0B1C44D8843F) GET", Intact: true},
			{Template: "SET key text condition condition"},
			{Template: "MSETEX (1 key text|2 key text key text) [NX|XX] [EX seconds|KEEPTTL]", Weight: 20},
			{Template: "DELEX key [condition]", Weight: 20},
			{Template: "(DIGEST|GET) key"},
			{Template: "RPUSH key text", Weight: 2},
		},
	})
}

// letters returns n bytes from a small alphabet, so that any two results have much in common.
func (g *Generator) letters(n int) (text string) {
	for range n {
		text += g.Pick("a", "b", "c")
	}
	return text
}
