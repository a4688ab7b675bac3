// Demo shows a recipe at work on the cluster that `make cluster` starts:
//
//	go run ./examples/demo [-addr HOST:PORT] [-standalone] NAME
package main

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
)

type demo struct {
	client  redis.UniversalClient
	options redis.UniversalOptions
	run     string
}

var demos = map[string]func(demo, context.Context){
	"bigkeys":     demo.bigKeys,
	"cache":       demo.cache,
	"counters":    demo.counters,
	"feed":        demo.feed,
	"flashsale":   demo.flashSale,
	"leaderboard": demo.leaderboard,
	"lock":        demo.lock,
	"nearby":      demo.nearby,
	"queue":       demo.queue,
	"ratelimit":   demo.rateLimit,
	"redpacket":   demo.redPacket,
	"session":     demo.session,
	"streak":      demo.streak,
}

func main() {
	log.SetFlags(0)
	logging.Disable()
	addr := flag.String("addr", "127.0.0.1:7001", "`address` of any node")
	standalone := flag.Bool("standalone", false, "the address is a gateway port, or a node with cluster-enabled no")
	flag.Usage = func() {
		log.Printf("Usage: demo [flags] NAME\n\nNames: %s\n\nFlags:", strings.Join(slices.Sorted(maps.Keys(demos)), " "))
		flag.PrintDefaults()
	}
	flag.Parse()
	show := demos[flag.Arg(0)]
	if show == nil || flag.NArg() != 1 {
		flag.Usage()
		os.Exit(2)
	}

	ctx := context.Background()
	options := redis.UniversalOptions{Addrs: []string{*addr}, IsClusterMode: !*standalone}
	client := redis.NewUniversalClient(&options)
	defer client.Close()
	if err := client.Ping(ctx).Err(); err != nil {
		log.Fatalf("%s: %v\nRun `make cluster` first, or see -addr and -standalone.", *addr, err)
	}
	show(demo{client, options, strings.ToLower(rand.Text()[:6])}, ctx)
}

// name keeps one run's keys apart from another's.
func (d demo) name(name string) string { return name + "-" + d.run }

// together calls do with 0 to count-1, all at once.
func together(count int, do func(i int)) {
	var group sync.WaitGroup
	for i := range count {
		group.Go(func() { do(i) })
	}
	group.Wait()
}

func say(format string, args ...any) { fmt.Printf(format+"\n", args...) }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
