package geo

import (
	"math"
	"strconv"
	"testing"

	"flotilla/internal/testseed"
)

// The expected values are Redis's replies.
func TestRedisDigits(t *testing.T) {
	score := Point{13.361389, 38.115556}.Score()
	if score != 3479099956230698 {
		t.Errorf("Score = %d", score)
	}
	palermo := FromScore(float64(score))
	if want := (Point{13.36138933897018433, 38.11555639549629859}); palermo != want {
		t.Errorf("FromScore = %v, want %v", palermo, want)
	}
	if hash := palermo.Geohash(); string(hash[:]) != "sqc8b49rny0" {
		t.Errorf("Geohash = %s", hash)
	}
	catania := FromScore(float64(Point{15.087269, 37.502669}.Score()))
	if got := strconv.FormatFloat(Distance(palermo, catania), 'f', 4, 64); got != "166274.1516" {
		t.Errorf("Distance = %s", got)
	}
	if got := Distance(Point{15, 37}, catania) / 1000; got != 56.4412578701582 {
		t.Errorf("Distance = %v km", got)
	}
}

func TestAnyScoreIsAValidPoint(t *testing.T) {
	for _, score := range []float64{0, -1, 1 << 52, 1 << 63, 1e300, -1e300, math.Inf(1), math.Inf(-1)} {
		p := FromScore(score)
		if meters := Distance(p, Point{-p.Longitude, -p.Latitude}); !p.Valid() || math.IsNaN(meters) {
			t.Errorf("FromScore(%v) = %v, %v m from its mirror", score, p, meters)
		}
	}
}

func TestTrigonometryAgreesWithPackageMath(t *testing.T) {
	random := testseed.Random(t)
	for range 100_000 {
		x := (2*random.Float64() - 1) * math.Pi
		y := random.Float64() * 0.999
		if math.Abs(sin(x)-math.Sin(x)) > 3e-16 || math.Abs(cos(x)-math.Cos(x)) > 3e-16 || math.Abs(asin(y)-math.Asin(y)) > 4e-15 {
			t.Fatalf("sin, cos(%v) = %v, %v; asin(%v) = %v", x, sin(x), cos(x), y, asin(y))
		}
	}
}

func TestScoreRangesHoldEachPointOnce(t *testing.T) {
	random := testseed.Random(t)
	between := func(limit float64) float64 { return (2*random.Float64() - 1) * limit }
	for range 20_000 {
		km := math.Pow(10, between(3)-0.5)
		area := Area{Point{between(180), between(70)}, random.IntN(2) == 0, km, 2 * km, km, 1000}
		near := Point{math.Remainder(area.Center.Longitude+between(km/80), 360), area.Center.Latitude + between(km/100)}
		score := near.Score()
		locator := area.Locator()
		if _, inside := locator.Locate(FromScore(float64(score))); !inside {
			continue
		}
		holders := 0
		for from, to := range area.ScoreRanges() {
			if from <= score && score < to {
				holders++
			}
		}
		if holders != 1 {
			t.Fatalf("%v is in %d ranges of %+v", near, holders, area)
		}
	}
}

func TestChordAgreesWithDistance(t *testing.T) {
	random := testseed.Random(t)
	for range 100_000 {
		score := random.Uint64N(1 << 52)
		a, b := FromScore(float64(score)), FromScore(float64(score^random.Uint64N(1<<52)>>random.IntN(52)))
		if chord, meters := chordBetween(a, b), Distance(a, b); math.Abs(float64(chord-chordUnder(meters))) > chordError/10 {
			t.Fatalf("%v to %v is %v m, whose chord is %v, not %v", a, b, meters, chordUnder(meters), chord)
		}
	}
}
