package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const lineFormat = "%-76s %10s %10s %7s  %s\n"

func show(d time.Duration) string {
	if d >= time.Second {
		return fmt.Sprintf("%.2f s", d.Seconds())
	}
	return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
}

// printRatio prints a time against its floor. A target of 0 means that there is none.
func printRatio(work string, floor, measured time.Duration, target float64) {
	ratio, verdict := float64(measured)/float64(floor), ""
	if target > 0 {
		verdict = judge(ratio <= target, fmt.Sprintf("%g×", target))
	}
	fmt.Printf(lineFormat, work, show(floor), show(measured), fmt.Sprintf("%.2f×", ratio), verdict)
}

func judge(met bool, target string) string {
	if met {
		return target + " met"
	}
	return target + " MISSED"
}

func timed(do func() error) (time.Duration, error) {
	start := time.Now()
	err := do()
	return time.Since(start), err
}

// median times rounds of do, after a few that warm up connections and caches. do gets a new number each time.
func median(rounds int, do func(i int) error) (time.Duration, error) {
	warmUp := min(5, rounds/4)
	times := make([]time.Duration, warmUp+rounds)
	for i := range times {
		var err error
		if times[i], err = timed(func() error { return do(i) }); err != nil {
			return 0, err
		}
	}
	return middle(times[warmUp:]), nil
}

func middle(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)/2]
}

// until repeats try until it succeeds, for at most a minute.
func until(ctx context.Context, try func() error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		last = try()
		return last == nil, nil
	})
	return errors.Join(err, last)
}

// printCount prints a figure that must not exceed its limit.
func printCount(work, floor string, measured, limit int) {
	fmt.Printf(lineFormat, work, floor, strconv.Itoa(measured), "", judge(measured <= limit, strconv.Itoa(limit)))
}

// printTime prints a time that must not exceed its limit.
func printTime(work string, measured, limit time.Duration) {
	fmt.Printf(lineFormat, work, "", show(measured), "", judge(measured <= limit, limit.String()))
}
