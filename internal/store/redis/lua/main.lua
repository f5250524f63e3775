-- The lock script. One run serves any number of calls, each on its own lock.
--
-- Keys: two for each call, the lock's hash and the stem of its side keys; then the
--   side keys that the calls may touch. The stem never exists, so a cluster refuses
--   the call while the slot is half moved, and the script never sees a lock
--   without its side keys.
-- Arguments: 'single' or 'cluster', then five for each call:
--   verb, mode, owner, milliseconds, and '<flags> <count> <extra> <number> <text>'.
--   verbs.lua and the files that it includes say what each verb makes of them.
-- Replies, one for each call:
--   0 not held, 1 done, 2 released and somebody heard of it,
--   or an array that opens with a word.
--
-- The files short-*.lua answer the commonest calls in the fewest commands, by setting
-- reply. Without them general.lua gives the same results, except that it ignores the flag u.
--
-- Running a call twice is safe: an owner names one acquisition, counts are set
-- and never added to, a lease only grows, and a release removes only its owner.

local calls = (#ARGV - 1) / 5
--[[ include same-keys.lua ]]

-- A full server lets a script go on once it has written, so a renewal would open
-- it to the asks that follow in the same run. full is its refusal of a write that
-- changes nothing, which is tried before anything else.
local full
for at = 2, #ARGV, 5 do
  if ARGV[at] == 'acquire' and (at > 2 or string.find(ARGV[at + 4], '^%a*v')) then
    local reply = redis.pcall('set', KEYS[2], '', 'xx')
    full = reply and reply.err and string.find(reply.err, 'OOM ', 1, true) and reply.err
    break
  end
end

-- serve answers the calls from first on. After an error it is called again for those that are
-- left, and begins afresh as a new run would. Only full has to outlast that.
--
-- On each run Lua builds anew every function whose definition it passes, and a cell for each
-- outer local that the function uses. Ten helpers cost about as much as three commands. So
-- the loop is in here, a short path includes a helper only in the branch that uses it, and each
-- piece of the general part is built when a call first needs it.
local function serve(first, replies)
  local call, pcall_, find, match = redis.call, redis.pcall, string.find, string.match
  local LIVENESS = 3000 -- how long an ask keeps its place in the queue
  local OWNER = '^%x%x%x%x%x%x%x%x%-%x+%-%x+%-%x+%-%x+:'
  local WAITER = '^(%d+) (%a+) (%d+) (%a*) (%d+) (%d+) (%d+)' -- queue.lua names the parts

  local sharded = ARGV[1] == 'cluster'
  local counted = true -- whether a count of subscribers covers all of them
  local time, micros -- TIME's reply and its value in microseconds, once a call has needed them
  local verbs

  for i = first, (#ARGV - 1) / 5 do
    local key, at = KEYS[2 * i - 1], 5 * i - 3
    local verb, mode, owner, ms, detail = ARGV[at], ARGV[at + 1], ARGV[at + 2], ARGV[at + 3], ARGV[at + 4]
    local flags, count, extra = match(detail, '^(%a*) (%d+) (%d+)')
    -- These are braced(key) and stemOf(key).
    local tag = find(key, '{', 1, true) and key or '{' .. key .. '}'
    local stem = key .. (tag == key and '{}' or tag) .. ':redlatch:'

    local reply
    if full and verb == 'acquire' then
      reply = {'error', full}
    elseif find(flags, 'v', 1, true) then
      --[[ include vet.lua ]]
    end

    if verb == 'acquire' and not reply then
      --[[ include short-acquire.lua ]]
    elseif verb == 'release' and not reply then
      --[[ include short-release.lua ]]
    elseif verb == 'renew' and not reply then
      --[[ include short-renew.lua ]]
    end

    if not reply then
      verbs = verbs or (function()
        --[[ include general.lua ]]
      end)()
      reply = verbs(verb, i, key, stem, mode, owner, ms, detail)
    end
    replies[i] = reply or {'error', 'ERR the call has no reply'} -- A gap would give calls each other's replies.
  end
end

--[[ include serve-all.lua ]]
