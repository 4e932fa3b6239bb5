"""The benchmark's two kinds of load, for Locust's fast client."""

from locust import FastHttpUser, task


class Get(FastHttpUser):
    @task
    def get(self) -> None:
        self.client.get("/")


class Session(FastHttpUser):
    @task
    def shop(self) -> None:
        login = self.client.post("/login", json={"name": f"user-{id(self)}", "password": "secret"}).json()
        bearer = {"Authorization": f"Bearer {login['token']}"}
        with self.client.get(f"/users/{login['id']}", headers=bearer, name="read", catch_response=True) as user:
            if user.json()["plan"] != "gold":
                user.failure("wrong plan")
        self.client.post("/orders", headers=bearer, json={"user": login["id"], "item": "tea", "quantity": 2})
