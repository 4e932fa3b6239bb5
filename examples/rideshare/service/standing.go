package main

import (
	"fmt"
	"slices"
)

const (
	// homeRegion is where this market works.
	homeRegion = "chicago"
	// cardRides is how many bookings a new card pays for before it expires.
	cardRides = 5

	standingRiders  = 200
	standingDrivers = 100
	bannedRider     = "rider-66"
)

// profile is what an account needs to have in order before it can book or drive.
type profile struct {
	CardRidesLeft int      `json:"card_rides_left"`
	Regions       []string `json:"regions"`
}

func (m *market) replaceCard(user *account) profile {
	user.CardRidesLeft = cardRides
	return user.profile
}

// approve may be repeated.
func (m *market) approve(driver *account, region string) (profile, error) {
	if region != homeRegion {
		return profile{}, errNoRegion
	}
	if !slices.Contains(driver.Regions, region) {
		driver.Regions = append(driver.Regions, region)
	}
	return driver.profile, nil
}

// openStandingAccounts adds the test users, in the state that earlier tests left them in.
func (m *market) openStandingAccounts() {
	for n := range standingRiders {
		rider := m.open(fmt.Sprint("rider-", n))
		rider.standing, rider.banned = true, rider.id == bannedRider
		if n%10 == 3 {
			rider.CardRidesLeft = 0
		}
		if n%25 == 7 {
			m.orphanRide(rider, new(account))
		}
	}
	for n := range standingDrivers {
		driver := m.open(fmt.Sprint("driver-", n))
		driver.standing = true
		if n%5 == 1 {
			driver.Regions = []string{"milwaukee"}
		}
		if n%25 == 7 {
			m.orphanRide(new(account), driver)
		}
	}
}

// orphanRide ties two accounts to a ride that will never move on: its pickup is a world away.
func (m *market) orphanRide(rider, driver *account) {
	m.lastRide++
	r := &ride{ID: m.lastRide, Status: accepted, Product: "standard_ride", rider: rider, driver: driver}
	rider.ride, driver.ride = r, r
}
