package main

import (
	"context"
	"errors"
)

// requests measures each set beside the floors and its peer.
func (b *bench) requests(ctx context.Context) error {
	printHeader("One request over HTTPS", "Set", "CPU µs", "No-parse floor µs", "Decode floor µs", "× no-parse", "× decode", "Peer µs", "Peer ÷ ours")
	var rows []requestFigures
	var bars []bar
	for _, set := range b.load.sets {
		row, err := b.requestsOf(ctx, set)
		if err != nil {
			return err
		}
		rows = append(rows, row)
		printRow(set.name, figure(row.ours.cpu), figure(row.noParse), figure(row.decode), ratio(row.ours.cpu, row.noParse),
			ratio(row.ours.cpu, row.decode), figure(row.peer.cpu), ratio(row.peer.cpu, row.ours.cpu))
		if row.peer.cpu > 0 {
			bars = append(bars, bar{set.name + ", original", row.peer.cpu, "#b0532c"})
		}
		bars = append(bars, bar{set.name + ", Sanmon", row.ours.cpu, "#1b6ca8"})
	}
	printHeader("Latency at concurrency 1, and memory after the load", "Set", "p99 µs", "Peer p99 µs", "Peer ÷ ours", "Resident MiB", "Anonymous MiB", "Peer resident MiB")
	for i, row := range rows {
		printRow(b.load.sets[i].name, figure(row.ours.p99), figure(row.peer.p99), ratio(row.peer.p99, row.ours.p99),
			figure(row.ours.resident), figure(row.ours.anonymous), figure(row.peer.resident))
	}
	if b.chart == "" {
		return nil
	}
	return writeChart(b.chart, append(bars, bar{"floor: decode with encoding/json", rows[0].decode, "#888"}, bar{"floor: no parsing", rows[0].noParse, "#888"}))
}

type serverFigures struct{ cpu, p99, resident, anonymous float64 }

type requestFigures struct {
	ours, peer      serverFigures
	noParse, decode float64
}

func (b *bench) requestsOf(ctx context.Context, set policySet) (row requestFigures, err error) {
	ctx, stopAll := context.WithCancel(ctx)
	defer stopAll()
	ours, oursErr := b.serve(ctx, set.name, set.objects)
	noParse, noParseErr := b.listen(ctx, "/noparse", b.floor)
	decode, decodeErr := b.listen(ctx, "/decode", b.floor)
	if err := errors.Join(oursErr, noParseErr, decodeErr); err != nil {
		return row, err
	}
	noParse.allowsAll, decode.allowsAll = true, true
	endpoints := []endpoint{ours, noParse, decode}
	if b.peers.serves(set) {
		peer, err := b.startPeer(ctx, set)
		if err != nil {
			return row, err
		}
		defer peer.stop()
		endpoints = append(endpoints, peer.endpoint)
	}

	cpu, err := b.compare(ctx, b.load.reviews, endpoints...)
	if err != nil {
		return row, err
	}
	row.noParse, row.decode = cpu[1], cpu[2]
	if row.ours, err = b.figuresOf(ctx, ours, cpu[0]); err == nil && len(endpoints) > 3 {
		row.peer, err = b.figuresOf(ctx, endpoints[3], cpu[3])
	}
	return row, err
}

func (b *bench) figuresOf(ctx context.Context, e endpoint, cpu float64) (serverFigures, error) {
	alone, err := e.measure(ctx, b.load.reviews, 1, 2*b.duration)
	return serverFigures{cpu: cpu, p99: alone.p99, resident: e.server.memory("VmRSS"), anonymous: e.server.memory("RssAnon")}, err
}
