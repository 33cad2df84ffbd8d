package docker

import (
	"context"
	"sync"
)

// memo computes the value of each key once, however many callers ask at a time. Failures are not kept.
type memo[V any] struct {
	mutex   sync.Mutex
	entries map[string]*memoEntry[V]
}

type memoEntry[V any] struct {
	turn  chan struct{}
	known bool
	value V
}

func (m *memo[V]) get(ctx context.Context, key string, compute func() (V, error)) (value V, err error) {
	entry := m.entry(key)
	select {
	case entry.turn <- struct{}{}:
		defer func() { <-entry.turn }()
	case <-ctx.Done():
		return value, ctx.Err()
	}
	if !entry.known {
		entry.value, err = compute()
		entry.known = err == nil
	}
	return entry.value, err
}

func (m *memo[V]) entry(key string) *memoEntry[V] {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.entries == nil {
		m.entries = map[string]*memoEntry[V]{}
	}
	if m.entries[key] == nil {
		m.entries[key] = &memoEntry[V]{turn: make(chan struct{}, 1)}
	}
	return m.entries[key]
}
