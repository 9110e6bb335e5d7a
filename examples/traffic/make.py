"""Writes made-up speeds for ten sensors along a highway with two rush hours, their places and the road distances."""

from pathlib import Path

import numpy as np

SENSORS = 10
STEPS = 1440
STEPS_PER_DAY = 288

folder = Path(__file__).parent
random = np.random.default_rng(3)
ids = [f"km{2 * sensor + 1}" for sensor in range(SENSORS)]
hours = 24 * np.arange(STEPS + 222) / STEPS_PER_DAY % 24
rush = np.exp(-((hours - 8) ** 2) / 1.5) + np.exp(-((hours - 17.5) ** 2) / 2.5)
# A queue starts at the last sensor, and fades as it grows upstream.
queue = np.zeros((len(hours), SENSORS))
for step in range(1, len(hours)):
    ahead = np.append(0.82 * queue[step - 1, 1:], rush[step] * random.uniform(0.6, 1.4))
    queue[step] = (0.6 * queue[step - 1] + 0.4 * ahead + random.normal(0, 0.015, SENSORS)).clip(0, 1)
speeds = (66 - 55 * queue + random.normal(0, 1, queue.shape)).round(1)
speeds[400:430, 3] = 0
times = (np.datetime64("2024-03-04T00:00") + 5 * np.arange(len(hours))).astype(str)


def write(name: str, steps: list[int]) -> None:
    rows = [f"{times[step].replace('T', ' ')},{','.join(f'{speed:g}' for speed in speeds[step])}\n" for step in steps]
    (folder / name).write_text(f"time,{','.join(ids)}\n" + "".join(rows))


write("speeds.csv", [step for step in range(STEPS) if not 700 <= step < 706])
write("last-hour.csv", list(range(len(hours) - 26, len(hours) - 14)))
# In the same hour, the sensor in the middle of the jam is stuck at a free speed.
speeds[:, 8] = 65
write("broken-hour.csv", list(range(len(hours) - 26, len(hours) - 14)))
pairs = [f"{ids[one]},{ids[two]},{2000 * (two - one)}\n" for one in range(SENSORS) for two in range(one + 1, SENSORS)]
(folder / "distances.csv").write_text("from,to,distance\n" + "".join(pairs))
bearings = 0.9 * np.sin(np.arange(SENSORS) / 1.8)
north = 45 + np.cumsum(2 * np.sin(bearings)) / 111.2
east = 5 + np.cumsum(2 * np.cos(bearings)) / 78.6
places = [f"{name},{lat:.5f},{lon:.5f}\n" for name, lat, lon in zip(ids, north, east, strict=True)]
(folder / "sensors.csv").write_text("sensor_id,latitude,longitude\n" + "".join(places))

# Roadworks begin on the 11th. They slow all traffic by a fifth, and make it stop and go in waves.
steps = np.arange(3 * STEPS_PER_DAY)
waves = 6 * np.sin(2 * np.pi * (steps[:, None] / 9 + np.arange(SENSORS) / 12))
speeds = (0.8 * (66 - 55 * queue[steps]) + waves * (1 - queue[steps]) + random.normal(0, 1, waves.shape)).round(1)
times = (np.datetime64("2024-03-11T00:00") + 5 * steps).astype(str)
write("roadworks.csv", steps.tolist())
