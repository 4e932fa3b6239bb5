package main

import (
	"crypto/rand"
	"maps"
	"sync"
	"time"
)

const maxKeys = 200_000

// keyring hands out random keys that expire, each standing for a value.
type keyring[T any] struct {
	now  func() time.Time
	life time.Duration

	mu      sync.Mutex
	entries map[string]entry[T]
	swept   time.Time
}

type entry[T any] struct {
	value   T
	expires time.Time
}

func newKeyring[T any](now func() time.Time, life time.Duration) *keyring[T] {
	return &keyring[T]{now: now, life: life, entries: map[string]entry[T]{}}
}

// issue fails when the ring is full.
func (k *keyring[T]) issue(value T) (key string, ok bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	now := k.now()
	if now.Sub(k.swept) >= time.Minute {
		maps.DeleteFunc(k.entries, func(_ string, e entry[T]) bool { return !now.Before(e.expires) })
		k.swept = now
	}
	if len(k.entries) >= maxKeys {
		return "", false
	}
	key = rand.Text()
	k.entries[key] = entry[T]{value, now.Add(k.life)}
	return key, true
}

func (k *keyring[T]) find(key string) (value T, ok bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	e := k.entries[key]
	return e.value, k.now().Before(e.expires)
}

func (k *keyring[T]) revoke(key string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.entries, key)
}
