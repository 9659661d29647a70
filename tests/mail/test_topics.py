from support import inside, taken


def test_a_clock_that_is_far_ahead_neither_deletes_nor_skips_unread_posts(ada, bob, clock):
    for number in range(5):
        ada.publish("news", f"Post {number}.")
    clock.advance(days=5 * 365)
    ada.publish("news", "Ahead.")
    ada.publish("news", "Still ahead.")
    assert taken(bob, limit=2) == ["Post 0.", "Post 1."]
    clock.advance(days=-5 * 365)
    assert taken(bob) == ["Post 2.", "Post 3.", "Post 4.", "Ahead.", "Still ahead."]


def test_a_post_from_a_clock_that_was_far_behind_is_read_and_kept(ada, bob, clock):
    ada.publish("news", "Before.")
    clock.advance(days=-5 * 365)
    ada.publish("news", "Behind.")
    clock.advance(days=5 * 365)
    ada.publish("news", "After.")
    assert taken(bob) == ["Before.", "Behind.", "After."]


def test_old_posts_are_not_opened_one_by_one(ada, bob, clock, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    for _ in range(300):
        ada.publish("news", "Old.")
    clock.advance(days=4)
    ada.publish("news", "New.")
    clock.advance(days=4)
    opened = inside.watch(monkeypatch, "a file is read")

    def posts_opened():
        return sum(path.parent.name == "topics" for path, *_ in opened)

    assert taken(bob) == ["New."] and posts_opened() < 50
    opened.clear()
    assert taken(bob) == [] and posts_opened() == 1
