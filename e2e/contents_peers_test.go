//go:build peers

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"flotilla/internal/oracle"
	"flotilla/store"
)

// asker sends one command, and leaves its failure to whoever made the asker.
type asker func(args ...string) oracle.Reply

// describeKeys returns a server's functions and keys, in words that every server uses alike.
// Files and replication keep different parts of a stream, so the caller describes those.
func describeKeys(c *oracle.Conn, describeStream func(ask asker, key string) []string) (keys map[string]string, err error) {
	ask := func(args ...string) oracle.Reply {
		reply, failure := c.Do(args...)
		if failure == nil && reply.IsError() {
			failure = errors.New(reply.Text)
		}
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("%.60q: %w", args, failure))
		}
		return reply
	}
	sorted := func(r oracle.Reply) []string { return slices.Sorted(slices.Values(r.Texts())) }
	keys = map[string]string{"functions": fmt.Sprint(sorted(ask("FUNCTION", "LIST", "WITHCODE")))}
	for db := range 16 {
		ask("SELECT", fmt.Sprint(db))
		for _, name := range ask("KEYS", "*").Elements {
			key := name.Text
			kind := ask("TYPE", key).Text
			words := []string{kind, ask("PEXPIRETIME", key).Text}
			switch kind {
			case "string":
				words = append(words, ask("GET", key).Text)
			case "list":
				words = append(words, ask("LRANGE", key, "0", "-1").Texts()...)
			case "set":
				words = append(words, sorted(ask("SMEMBERS", key))...)
			case "zset":
				words = append(words, ask("ZRANGE", key, "0", "-1", "WITHSCORES").Texts()...)
			case "hash":
				fields := sorted(ask("HKEYS", key))
				words = slices.Concat(words, fields, ask(slices.Concat([]string{"HMGET", key}, fields)...).Texts())
				times, _ := c.Do(slices.Concat([]string{"HPEXPIRETIME", key, "FIELDS", fmt.Sprint(len(fields))}, fields)...)
				for i, time := range times.Elements { // none from Redis 7.2
					if atUnixMs, _ := strconv.ParseInt(time.Text, 10, 64); atUnixMs != -1 {
						words = append(words, fields[i], fmt.Sprint(min(atUnixMs, store.MaxFieldExpiryUnixMs))) // only Valkey goes further
					}
				}
			case "stream":
				words = append(words, describeStream(ask, key)...)
			}
			keys[fmt.Sprintf("%d %q", db, key)] = fmt.Sprintf("%q", words)
		}
	}
	return keys, err
}
