// Package testseed seeds the random tests, and lets a failed one be run again.
//
// A test gets a new seed, unless the flag -seed or else the variable FLOTILLA_TEST_SEED gives
// one. The variable also suits `go test ./...`, where some packages lack the flag. A seed
// repeats a test's choices, but not the timing of its goroutines and processes.
//
// Only tests may import the package, since it registers the flag.
package testseed

import (
	"cmp"
	"flag"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
)

const variable = "FLOTILLA_TEST_SEED"

var given = flag.String("seed", "", "the `number` that seeds the random tests (default $"+variable+", or a new one for each)")

// Choose returns a test's seed, and logs how to repeat it.
func Choose(t testing.TB) uint64 {
	t.Helper()
	seed := rand.Uint64()
	if text := cmp.Or(*given, os.Getenv(variable)); text != "" {
		var err error
		if seed, err = strconv.ParseUint(text, 10, 64); err != nil {
			t.Fatalf("-seed or %s: %v", variable, err)
		}
	}
	t.Logf("to repeat, add -seed %d", seed)
	return seed
}

// Random returns a source of choices that follow from Choose's seed.
func Random(t testing.TB) *rand.Rand {
	t.Helper()
	return rand.New(rand.NewPCG(Choose(t), 0))
}
