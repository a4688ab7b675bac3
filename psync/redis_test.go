//go:build peers

package psync

import (
	"io"
	"strings"
	"testing"

	"flotilla/internal/oracle"
)

func TestLinkFollowsRealPrimaries(t *testing.T) {
	for peer, diskless := range map[string]string{"redis72": "no", "redis88": "yes", "valkey91": "yes"} {
		t.Run(peer, func(t *testing.T) {
			t.Parallel()
			addr := oracle.StartRedis(t, peer, "--repl-diskless-sync", diskless, "--repl-diskless-sync-delay", "0")
			primary := oracle.Dial(t, addr, 2)
			oracle.Must(t, primary, "ACL", "SETUSER", "copier", "on", ">secret", "+psync", "+replconf")
			oracle.Must(t, primary, "SET", "early", "1")
			options := Options{Addr: addr, User: "copier", Password: "secret"}
			link := dial(t, options)
			file, _, err := link.RDB()
			if err != nil {
				t.Fatal(err)
			}
			if content, err := io.ReadAll(file); err != nil || !strings.Contains(string(content), "early") {
				t.Fatalf("the file is %q, %v", content, err)
			}
			link.Ack(link.Start.Offset)

			if err := primary.SendAll([]string{"SET", "live", "2"}, []string{"WAIT", "1", "0"}); err != nil {
				t.Fatal(err)
			}
			asked := await(t, link, "REPLCONF")
			link.Ack(asked.Offset)
			for _, want := range []string{"OK", "1"} {
				if reply, err := primary.Receive(); err != nil || !strings.Contains(reply.String(), want) {
					t.Fatalf("got %v, %v; want %s", reply, err, want)
				}
			}
			link.Close()

			oracle.Must(t, primary, "SET", "missed", "3")
			options.Resume = Position{link.Start.ID, asked.Offset}
			link = dial(t, options)
			if set := await(t, link, "SET"); link.IsFull || string(set.Args[1]) != "missed" {
				t.Errorf("resumed with %q; full: %v", set.Args, link.IsFull)
			}
		})
	}
}

func dial(t *testing.T, options Options) *Link {
	t.Helper()
	link, err := Dial(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	return link
}

func await(t *testing.T, link *Link, name string) Command {
	t.Helper()
	for {
		command, err := link.Next()
		if err != nil {
			t.Fatal(err)
		}
		if command.Is(name) {
			return command
		}
	}
}
