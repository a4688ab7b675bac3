// Package nearby finds the places closest to a point.
//
//	places:NAME  sorted set: places, by geohash
package nearby

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"
)

// An Index is a set of places. It is one key, so give each city or kind of place its own.
type Index struct {
	Client redis.UniversalClient
	Name   string
}

// A Point is in degrees. The server refuses latitudes beyond ±85.05.
type Point struct{ Longitude, Latitude float64 }

// A Match is a place and its distance.
type Match struct {
	Place  string
	Meters float64
}

func (x Index) key() string { return "places:" + x.Name }

// Put adds or moves a place.
func (x Index) Put(ctx context.Context, place string, at Point) error {
	return x.Client.GeoAdd(ctx, x.key(), &redis.GeoLocation{Name: place, Longitude: at.Longitude, Latitude: at.Latitude}).Err()
}

// Remove forgets a place.
func (x Index) Remove(ctx context.Context, place string) error {
	return x.Client.ZRem(ctx, x.key(), place).Err()
}

// Near returns up to count places within the radius, nearest first.
func (x Index) Near(ctx context.Context, at Point, radiusMeters float64, count int) ([]Match, error) {
	if radiusMeters <= 0 || count < 1 {
		return nil, errors.New("nearby: the radius and the count must be positive")
	}
	places, err := x.Client.GeoSearchLocation(ctx, x.key(), &redis.GeoSearchLocationQuery{
		GeoSearchQuery: redis.GeoSearchQuery{
			Longitude: at.Longitude, Latitude: at.Latitude, Radius: radiusMeters, RadiusUnit: "m", Sort: "ASC", Count: count,
		},
		WithDist: true,
	}).Result()
	var matches []Match
	for _, place := range places {
		matches = append(matches, Match{place.Name, place.Dist})
	}
	return matches, err
}
