//go:build long

package e2e

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/redis/go-redis/v9"

	"flotilla/localcluster"
)

var screenshots = flag.String("screenshots", "", "a directory for pictures of the status page")

// A browser is headless Chromium with one tab. Any error in a page's script, or breach of its policy, fails the test.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func openBrowser(t *testing.T) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU, chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.WSURLReadTimeout(patience))
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	must(t, chromedp.Listen(ctx, func(event any) {
		switch event := event.(type) {
		case *runtime.EventExceptionThrown:
			t.Error(event.ExceptionDetails)
		case *log.EventEntryAdded:
			if event.Entry.Source != log.EntrySourceNetwork {
				t.Error(event.Entry.Text)
			}
		}
	}))
	b := &browser{t, ctx}
	b.resize(1280, "light")
	return b
}

func (b *browser) resize(width int64, scheme string) {
	b.t.Helper()
	must(b.t, chromedp.Do(b.ctx, chromedp.EmulateViewport(width, 700)))
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	must(b.t, err)
}

func (b *browser) evaluate(expression string) string {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	must(b.t, err)
	return result
}

// awaitText waits until the element with an id shows some text.
func (b *browser) awaitText(id, want string) {
	b.t.Helper()
	eventually(b.t, fmt.Sprintf("#%s to show %q", id, want), func(context.Context) error {
		text := b.evaluate(fmt.Sprintf("document.getElementById(%q)?.textContent", id))
		return expect(strings.Contains(text, want), "it shows %s", text)
	})
}

// letPass fills the charts, if there are to be pictures of them.
func (*browser) letPass(d time.Duration) {
	if *screenshots != "" {
		time.Sleep(d)
	}
}

func (b *browser) photograph(name string) {
	b.t.Helper()
	if *screenshots != "" {
		png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		must(b.t, err)
		must(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o600))
	}
}

// shop keeps a cluster gently busy until the test ends, with a few hot keys.
func shop(t *testing.T, client redis.UniversalClient) {
	var shoppers sync.WaitGroup
	t.Cleanup(shoppers.Wait)
	shoppers.Go(func() {
		for ctx := t.Context(); ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			_, _ = client.Pipelined(ctx, func(p redis.Pipeliner) error { // it fails while a node is down
				for i := range 40 {
					p.Set(ctx, fmt.Sprint("session:", rand.N(1_000_000)), "basket", 0)
					p.Get(ctx, "catalogue:front-page")
					p.Get(ctx, []string{"prices:eur", "prices:eur", "flags:checkout"}[i%3])
				}
				return nil
			})
		}
	})
}

func TestStatusPageInABrowser(t *testing.T) {
	const password, markup = "open-sesame", `<img src=x onerror=alert(1)>`
	f := startMonitored(t, sharded, localcluster.Options{Spares: 1, Password: password, Flags: []string{"--hotkey-threshold", "200"}})
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: f.Addrs(), Password: password})
	t.Cleanup(func() { client.Close() })
	shop(t, client)
	f.do("SET", "report:yearly", strings.Repeat("r", 3<<20))
	f.do("SET", "sitemap:xml", strings.Repeat("s", 700<<10))
	scores := []any{"ZADD", "leaderboard"}
	for i := range 100_000 {
		scores = append(scores, rand.N(1000), fmt.Sprint("player:", i))
	}
	f.do(scores...)

	b, viewed, victim := openBrowser(t), f.Nodes[0], f.Nodes[1]
	must(t, chromedp.Do(b.ctx, chromedp.Navigate("http://default:"+password+"@"+viewed.AddrOf("http-port"))))
	b.awaitText("verdict", "Healthy")
	b.awaitText("nodes", victim.Addr)
	b.awaitText("hot", "catalogue:front-page")
	b.awaitText("big", "report:yearly")
	b.awaitText("charts", "median")
	b.letPass(45 * time.Second)
	b.photograph("healthy")

	// Nothing reloads the page from here on.
	victim.Kill()
	b.awaitText("verdict", "Serving, with 1 node unreachable")
	b.awaitText("events", "is unreachable")
	b.awaitText("events", "fell silent")
	b.awaitText("shards", "2 of 3")
	b.letPass(5 * time.Second)
	b.photograph("failover")
	f.Nodes[2].Pause()
	b.awaitText("verdict", "3 shards without a leader")
	b.awaitText("ring", "no leader")
	b.photograph("outage")
	f.Nodes[2].Resume()
	must(t, victim.Start())
	b.awaitText("events", "is back")
	b.awaitText("verdict", "Healthy")

	f.do("SET", markup, strings.Repeat("m", 20<<10))
	f.do("SET", "binary\x00\xff\u202e", strings.Repeat("b", 20<<10))
	b.awaitText("big", markup)
	b.awaitText("big", `"binary\x00\xff\u202e"`)
	mentions(t, b.evaluate(`document.querySelector("main img")`), "null")

	// No slot can leave a shard while a script runs on it, so the page is sure to catch the move.
	b.resize(1280, "dark")
	busy := f.leader(2)
	go busy.Do(t.Context(), "EVAL", "while true do end", 1, f.key(2, "busy"))
	_, err := f.Grow(1)
	must(t, err)
	b.awaitText("moves", "shard 2 → shard 3")
	b.photograph("moving")
	eventually(t, "the script to end", func(ctx context.Context) error { return busy.Do(ctx, "SCRIPT", "KILL").Err() })
	b.awaitText("slow", "while true do end")
	b.awaitText("events", "The slots have moved")
	b.awaitText("verdict", "4 nodes and 4 shards")
	b.photograph("dark")
	b.resize(360, "light")
	mentions(t, b.evaluate(`[document.documentElement, ...document.querySelectorAll(".scrolls")].every(e => e.scrollWidth <= e.clientWidth)`), "true")
	b.photograph("narrow")

	b.resize(1280, "light")
	viewed.Pause()
	b.awaitText("verdict", "This node does not answer")
	mentions(t, b.evaluate("document.body.className"), "stale")
	b.photograph("stale")
	viewed.Resume()
	b.awaitText("verdict", "Healthy")
}
