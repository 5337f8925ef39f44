package jmespath

import (
	"cmp"
	"fmt"
	"strconv"
	"time"
)

func timeFunctions() []function {
	return []function{{
		signature: "time_now() string",
		summary:   "the present time in RFC 3339",
		run:       func(env *Env, _ arguments) (any, error) { return stamp(env.now()), nil },
		effects:   usesClock,
	}, {
		signature: "time_now_utc() string",
		summary:   "the present time in RFC 3339, in UTC",
		run:       func(env *Env, _ arguments) (any, error) { return stamp(env.now().UTC()), nil },
		effects:   usesClock,
	}, {
		signature: "time_since(string, string, string) string",
		summary:   "the duration between two times in a Go layout; an empty layout is RFC 3339 and an empty end is now",
		run:       timeSince,
		effects:   usesClock,
	}, {
		signature: "time_parse(string, string) string",
		summary:   "a time in a Go layout, rewritten in RFC 3339; a layout of digits means Unix seconds",
		run:       timeParse,
	}, {
		signature: "time_utc(string) string",
		summary:   "the same instant in UTC",
		run:       onTimes(1, func(t times) any { return stamp(t[0].UTC()) }),
	}, {
		signature: "time_to_cron(string) string",
		summary:   "the cron schedule that fires at a time",
		run: onTimes(1, func(t times) any {
			return fmt.Sprintf("%d %d %d %d %d", t[0].Minute(), t[0].Hour(), t[0].Day(), t[0].Month(), t[0].Weekday())
		}),
	}, {
		signature: "time_add(string, string) string",
		summary:   "a time moved by a duration",
		run:       shifted(time.Time.Add),
	}, {
		signature: "time_truncate(string, string) string",
		summary:   "a time rounded down to whole durations",
		run:       shifted(time.Time.Truncate),
	}, {
		signature: "time_diff(string, string) string",
		summary:   "the duration from the first time to the second",
		run:       onTimes(2, func(t times) any { return t[1].Sub(t[0]).String() }),
	}, {
		signature: "time_before(string, string) bool",
		summary:   "whether the first time is earlier than the second",
		run:       onTimes(2, func(t times) any { return t[0].Before(t[1]) }),
	}, {
		signature: "time_after(string, string) bool",
		summary:   "whether the first time is later than the second",
		run:       onTimes(2, func(t times) any { return t[0].After(t[1]) }),
	}, {
		signature: "time_between(string, string, string) bool",
		summary:   "whether the first time lies strictly between the other two",
		run:       onTimes(3, func(t times) any { return t[0].After(t[1]) && t[0].Before(t[2]) }),
	}}
}

type times [3]time.Time

func stamp(instant time.Time) string { return instant.Format(time.RFC3339) }

func onTimes(count int, compute func(times) any) body {
	return func(_ *Env, a arguments) (any, error) {
		var parsed times
		for i := range count {
			var err error
			if parsed[i], err = time.Parse(time.RFC3339, a.text(i)); err != nil {
				return nil, err
			}
		}
		return compute(parsed), nil
	}
}

func shifted(shift func(time.Time, time.Duration) time.Time) body {
	return func(_ *Env, a arguments) (any, error) {
		instant, err := time.Parse(time.RFC3339, a.text(0))
		if err != nil {
			return nil, err
		}
		span, err := time.ParseDuration(a.text(1))
		return orError(stamp(shift(instant, span)), err)
	}
}

func timeSince(env *Env, a arguments) (any, error) {
	layout := cmp.Or(a.text(0), time.RFC3339)
	start, err := time.Parse(layout, a.text(1))
	if err != nil {
		return nil, err
	}
	if a.text(2) == "" {
		return env.now().Sub(start).String(), nil
	}
	end, err := time.Parse(layout, a.text(2))
	return orError(end.Sub(start).String(), err)
}

func timeParse(_ *Env, a arguments) (any, error) {
	if _, err := strconv.ParseInt(a.text(0), 10, 64); err == nil {
		unix, err := strconv.ParseInt(a.text(1), 10, 64)
		return orError(stamp(time.Unix(unix, 0).UTC()), err)
	}
	instant, err := time.Parse(a.text(0), a.text(1))
	return orError(stamp(instant), err)
}
