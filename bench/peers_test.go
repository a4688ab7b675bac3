//go:build peers

package main

import (
	"regexp"
	"strconv"
	"testing"
	"time"
)

func startTestbed(t *testing.T, s scenario) *testbed {
	t.Helper()
	s.keys = 500
	bed, err := newTestbed(t.Context(), &options{}, redis88, s)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(bed.close)
	return bed
}

func TestEveryLoadHitsItsKeysOnRedis(t *testing.T) {
	for _, s := range mainScenarios {
		if _, ok := s.rows[0].metric.(throughput); !ok {
			continue
		}
		t.Run(s.rows[0].id, func(t *testing.T) {
			bed := startTestbed(t, s)
			for _, r := range s.rows {
				if _, err := r.metric.measure(t.Context(), &options{length: 100 * time.Millisecond}, bed); err != nil {
					t.Fatalf("%s: %v", r.id, err)
				}
			}
			if info, err := bed.Nodes[0].Info(t.Context()); info["keyspace_misses"] != "0" {
				t.Errorf("keyspace_misses:%s, %v", info["keyspace_misses"], err)
			}
		})
	}
}

func TestGeneratorCountsWhatRedisCounts(t *testing.T) {
	bed := startTestbed(t, scenario{shape: oneDefaultNode, fill: setString})
	p := newPipeline("GET $key", 7, "PING")
	bed.generator.shuffle()
	done, err := bed.generator.drive(t.Context(), p, forever, (*master).take)
	if err != nil {
		t.Fatal(err)
	}
	stats, err := bed.Nodes[0].Do(t.Context(), "INFO", "commandstats").Text()
	if done != 500 || !regexp.MustCompile(`cmdstat_get:calls=`+strconv.Itoa(done)+`,`).MatchString(stats) {
		t.Errorf("counted %d; Redis says %s, %v", done, stats, err)
	}
}
